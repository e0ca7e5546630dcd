// The rows that html.lua wrote, as objects; their order on the page; and the filter.

const PASSIVE = new Set(["deliver", "match", "discard", "fault", "edit"]);

function readEvents(rows, texts, messages) {
  const events = rows.map(([kind, time, rank, action, tag, payload, where, source, message]) => ({
    kind: texts[kind], time, rank, action: texts[action], tag: texts[tag], payload: texts[payload],
    where: texts[where], source: texts[source], message: messages[message], matches: true,
  }));
  events.forEach((event, at) => {
    event.until = events[rows[at].at(-1)];
    if (event.until) event.until.since = event;
    if (event.message) {
      event.message.events.push(event);
      event.message[event.kind] = event;
    }
  });
  return events;
}

// An event's column is after those of its rank's last event and of its message's send, and never
// before that of an event with an earlier time. Returns the time at which each column starts.
function assignColumns(events) {
  const last = new Map(), times = [];
  let floor = 0, time = -Infinity, ending;
  for (const event of events) {
    if (event.time > time) [floor, time] = [Math.max(0, times.length - 1), event.time];
    const sent = event.message?.send?.column;
    if (event.kind === "end") {
      event.column = ending ??= times.length + 1;
    } else if (PASSIVE.has(event.kind) && event.kind !== "edit") {
      event.column = Math.max(floor, (sent ?? -1) + (event.kind === "fault" ? 0 : 1));
    } else {
      const after = Math.max(last.get(event.rank) ?? -1, sent ?? -1) + 1;
      event.column = Math.max(floor, after, event.message?.deliver?.column ?? 0);
      last.set(event.rank, event.column);
    }
    while (times.length <= event.column) times.push(event.time);
  }
  return times;
}

// The stretches in which each rank was alive.
function findLives(events, laneOf) {
  for (const event of events) {
    if (PASSIVE.has(event.kind)) continue;
    const lane = laneOf.get(event.rank);
    const dead = !lane.last || ["return", "leave", "fail", "crash"].includes(lane.last.kind);
    event.alone = event.kind === "end" && !lane.last;
    if (event.alone && !event.action.includes("waiting")) {
      lane.last = event;
      continue;
    }
    if (dead) lane.lives.push({ first: event.kind === "start" ? event : events[0] });
    lane.lives.at(-1).last = lane.last = event;
  }
}

function readWorld(raw, texts) {
  const [title, notes, culprits, partitions] = raw.about;
  const blamed = new Set(culprits);
  const lanes = raw.lanes.map(([rank, status], row) => (
    { rank, row, status: texts[status], culprit: blamed.has(rank), lives: [] }));
  const laneOf = new Map(lanes.map((lane) => [lane.rank, lane]));
  const messages = raw.messages.map(([from, to, fate, collective]) => (
    { from, to, fate: texts[fate], collective, events: [] }));
  const events = readEvents(raw.events, texts, messages);
  const times = assignColumns(events);
  findLives(events, laneOf);
  return {
    title, notes, lanes, laneOf, messages, events, times,
    partitions: partitions.map(([start, end, label]) => ({ start, end: end ?? Infinity, label })),
    marks: events.filter((event) => event.kind !== "deliver"),
  };
}

function testOfTerm(term) {
  if (term.length > 1 && term.startsWith("-")) {
    const test = testOfTerm(term.slice(1));
    return (event) => !test(event);
  }
  const [, field, list] = term.match(/^(rank|tag):(.+)$/) ?? [];
  if (field === "tag") {
    const tags = list.split(",");
    return (event) => tags.includes(event.tag);
  }
  if (field === "rank") {
    const ranges = list.split(",").filter(Boolean).map((range) => range.split("-").map(Number));
    const has = (rank) => ranges.some(([low, high = low]) => rank >= low && rank <= high);
    return (event) => has(event.rank) || has(event.message?.from) || has(event.message?.to);
  }
  return (event) => {
    event.words ??= [event.action, event.payload, event.where, event.message?.fate]
      .join("\n").toLowerCase();
    return event.words.includes(term);
  };
}

// Sets `matches` on each event, and returns those that do.
function applyFilter(world, query) {
  const tests = query.toLowerCase().split(/\s+/).filter(Boolean).map(testOfTerm);
  for (const event of world.events) event.matches = tests.every((test) => test(event));
  for (const message of world.messages) {
    message.matches = message.events.some((event) => event.matches);
  }
  return world.marks.filter((event) => event.matches);
}

function formatTime(seconds, digits = 6) {
  const [scale, unit] = seconds >= 1 || !seconds ? [1, "s"]
    : seconds >= 1e-3 ? [1e3, "ms"] : [1e6, "\u00b5s"];
  return `${Number((seconds * scale).toPrecision(digits))} ${unit}`;
}
