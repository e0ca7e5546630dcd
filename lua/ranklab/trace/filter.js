// Reads the filter's terms, and finds the events that match.

// A space after "rank" or "tag" stands for the colon, as it does in the events' own words.
const TERM = /-?(?:(?:rank|tag):? +-?\d\S*|"[^"]*"?|\S+)|\S+/g;

function hasText(event, text) {
  event.words ??= [event.action, event.payload, event.where, event.message?.fate].join("\n").toLowerCase();
  return event.words.includes(text);
}

function testOfRanks(list) {
  const ranges = list.split(",").map((range) => range.split("-").map(Number));
  if (!/^\d+(-\d+)?(,\d+(-\d+)?)*$/.test(list) || ranges.some(([low, high]) => high < low)) return null;
  const has = (rank) => ranges.some(([low, high = low]) => rank >= low && rank <= high);
  return (event) => has(event.rank) || has(event.message?.from) || has(event.message?.to);
}

function testOfTags(list) {
  if (!/^-?\d+(,-?\d+)*$/.test(list)) return null;
  const tags = list.split(",").map((tag) => String(BigInt(tag)));
  return (event) => tags.includes(event.tag);
}

// Returns a test of events, or a hint if the term is malformed.
function readTerm(term, world) {
  if (term === "-") return "put a term after the minus, as in -collective";
  if (term.startsWith("-")) {
    const test = readTerm(term.slice(1), world);
    return typeof test === "string" ? test : (event) => !test(event);
  }
  if (Object.hasOwn(MARKS, term)) {
    const { test, kinds } = MARKS[term];
    return test ?? ((event) => kinds.includes(event.kind));
  }
  const [, field, list] = term.match(/^(rank|tag)[: ] *(.*?),?$/) ?? [];
  if (field === "rank") return testOfRanks(list) ?? "give ranks as in rank:1,4-6";
  if (field === "tag") return testOfTags(list) ?? "give tags as in tag:7,8";
  const text = term.startsWith('"') ? term.replace(/^"|"$/g, "") : term;
  const test = (event) => hasText(event, text);
  const unknownField = /^[a-z]+[:=]/.test(term) && !world.events.some(test);
  return unknownField ? "the only fields are rank: and tag:" : test;
}

// Sets `matches` on each event. Returns those that do, and a hint for a term that was left out.
function applyFilter(world, query) {
  const terms = query.toLowerCase().match(TERM) ?? [], read = terms.map((term) => readTerm(term, world));
  const tests = read.filter((test) => typeof test !== "string");
  const malformed = read.findIndex((test) => typeof test === "string");
  for (const event of world.events) event.matches = tests.every((test) => test(event));
  for (const message of world.messages) {
    message.matches = message.events.some((event) => event.matches);
  }
  return {
    matches: world.marks.filter((event) => event.matches),
    hint: malformed < 0 ? "" : `Ignored "${terms[malformed]}": ${read[malformed]}`,
  };
}
