---What any program that makes calls is told, unless its library has words of its own.
return {
  advice = {
    own_message = "it waits before it sends to itself; send first",
    send = "a send waits for its receive; receive first on one side",
    ssend = "a synchronous send waits for its receive; receive first on one side",
    request_send = "a send waits for its receive; receive before waiting for the send",
    request_ssend = "a synchronous send waits for its receive; receive before waiting for the send",
    lone_send = "a send waits for its receive, and this one has none",
    unread = "each send needs a receive; compare the two sides' counts and tags",
  },
}
