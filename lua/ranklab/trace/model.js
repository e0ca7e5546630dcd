// The rows that html.lua wrote, as objects, and their order on the page.

const PASSIVE = new Set(["deliver", "match", "discard", "fault", "edit"]);

// Seconds. Events that are further apart never share a column, so its label holds for them all.
const WIDEST_MOMENT = 1e-4;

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

// A partition or a pause is an event at its start, which lasts `until` its finish. Those that lie
// outside the events kept are left out.
function readWindows(rows, texts, events, laneOf) {
  return rows.map(([kind, time, finish, rank, action, where, source]) => ({
    window: true, kind: texts[kind], time, rank: rank ?? undefined, action: texts[action],
    where: texts[where], source: texts[source],
    until: { window: true, time: finish ?? Infinity, column: Infinity },
  })).filter(({ time, until, rank }) => time <= events.at(-1)?.time && until.time > events[0].time
    && (rank === undefined || laneOf.has(rank)));
}

const byTime = (one, other) => one.time - other.time;

// An event's column is after those of its rank's last event and of its message's send, and never
// before that of an event with an earlier time. A window's edges lie between two columns. Returns
// the time at which each column starts.
function assignColumns(events, windows) {
  const edges = windows.flatMap((window) => [window, window.until]).filter(({ time }) => time <= events.at(-1).time);
  const last = new Map(), times = [];
  let floor = 0, time = -Infinity, ending;
  for (const event of [...edges, ...events].sort(byTime)) {
    if (event.window && event.time < events[0].time) {
      event.column = -Infinity;
      continue;
    }
    if (event.time > time) {
      const shares = !event.window && event.time - times.at(-1) <= WIDEST_MOMENT;
      [floor, time] = [times.length - shares, event.time];
    }
    const sent = event.message?.send?.column ?? -1;
    if (event.window) {
      event.column = floor - 0.5;
    } else if (event.kind === "end") {
      event.column = ending ??= times.length + 1;
    } else if (event.kind === "deliver" || event.kind === "fault") {
      event.column = Math.max(floor, sent + (event.kind === "fault" ? 0 : 1));
    } else {
      const after = Math.max(last.get(event.rank) ?? -1, sent) + 1;
      event.column = Math.max(floor, after, event.message?.deliver?.column ?? 0);
      last.set(event.rank, event.column);
    }
    while (times.length <= Math.ceil(event.column)) times.push(event.time);
  }
  return times;
}

// The stretches in which each rank was alive.
function findLives(events) {
  for (const event of events) {
    if (PASSIVE.has(event.kind)) continue;
    const { lane } = event, alone = event.kind === "end" && !lane.last;
    const dead = !lane.last || ["return", "leave", "fail", "crash"].includes(lane.last.kind);
    event.waitsAlone = alone && event.action.startsWith("is left waiting");
    if (alone && !event.waitsAlone) {
      lane.last = event;
      continue;
    }
    if (dead && event.message && lane.last) continue; // a task that outlives its rank
    if (dead) lane.lives.push({ first: lane.last || event.kind.endsWith("start") ? event : events[0] });
    lane.lives.at(-1).last = lane.last = event;
  }
}

// The runs of ranks that have no lane. Like a lane, each knows how many of both lie above it.
function findGaps(lanes, size) {
  const gaps = [];
  let first = 0;
  for (const lane of [...lanes, { rank: size, row: lanes.length }]) {
    const ranks = lane.rank - first > 1 ? `ranks ${first}-${lane.rank - 1}` : `rank ${first}`;
    if (lane.rank > first) gaps.push({ row: lane.row, gaps: gaps.length, label: `${ranks}: no events` });
    [lane.gaps, first] = [gaps.length, lane.rank + 1];
  }
  return gaps;
}

function readWorld(raw, texts) {
  const [title, size, diagnosis, notes, culprits] = raw.about;
  const blamed = new Set(culprits);
  const lanes = raw.lanes.map(([rank, status], row) => (
    { rank, row, status: texts[status], culprit: blamed.has(rank), lives: [] }));
  const laneOf = new Map(lanes.map((lane) => [lane.rank, lane]));
  const messages = raw.messages.map(([from, to, fate, collective]) => (
    { from, to, fate: texts[fate], collective, events: [] }));
  const recorded = readEvents(raw.events, texts, messages);
  const windows = readWindows(raw.windows, texts, recorded, laneOf);
  const events = [...windows, ...recorded].sort(byTime);
  for (const event of events) event.lane = laneOf.get(event.rank);
  findLives(recorded);
  return {
    title, diagnosis, notes, lanes, laneOf, messages, windows, events,
    gaps: findGaps(lanes, size),
    times: assignColumns(recorded, windows),
    period: [recorded[0]?.time ?? 0, recorded.at(-1)?.time ?? 0],
    marks: events.filter((event) => event.kind !== "deliver"),
  };
}
