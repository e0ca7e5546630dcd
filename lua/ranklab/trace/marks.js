// Every mark that the chart draws. The legend and the filter's words are made from this table.

const isWait = (event) => event.kind === "park" || event.waitsAlone;

// A rank that only polls is running, and not blocked.
const isStuck = (event) => isWait(event) && (event.until ?? event).kind === "end" && event.lane.status === "blocked";

// A mark stands for the events of its `kinds`, or else for those that pass its `test`.
const MARKS = {
  message: { shape: "arrow", colour: "message", help: "A message from one rank to another",
    test: ({ message }) => message && !message.collective },
  collective: { shape: "arrow", colour: "collective", help: "A message inside a collective",
    test: ({ message }) => message?.collective },
  unreceived: { shape: "dashes", colour: "bad",
    help: "A message that nothing received. It is not red if a collective or a request was to take it",
    test: ({ message }) => message && message.fate !== "received" },
  fault: { shape: "diamond", colour: "fault", kinds: ["fault"],
    help: "A fault strikes a message; its arrow has this colour if it is still received" },
  dropped: { shape: "cross", colour: "fault", help: "A message that a fault lost",
    test: ({ message }) => message?.fate === "dropped" },
  discarded: { shape: "barred", colour: "fault", kinds: ["discard"], help: "A message reaches a dead rank" },
  send: { shape: "dot", colour: "message", kinds: ["send"], help: "A rank sends" },
  receive: { shape: "ring", colour: "message", kinds: ["receive"], help: "A rank receives" },
  post: { shape: "ring", colour: "faint", kinds: ["post"],
    help: "A rank posts a receive, or queues an asynchronous call" },
  match: { shape: "dot", colour: "faint", kinds: ["match"], help: "A posted receive takes its message" },
  cancel: { shape: "cross", colour: "faint", kinds: ["cancel"], help: "A rank cancels a request" },
  log: { shape: "box", colour: "faint", kinds: ["log"], help: "A call of me:log" },
  publish: { shape: "box", colour: "good", kinds: ["publish"], help: "A call of me:publish" },
  script: { shape: "box", colour: "fault", kinds: ["edit"],
    help: "Between steps, the script restarts a rank, or makes or stops a partition" },
  start: { shape: "bar", colour: "faint", kinds: ["start"], help: "A rank starts" },
  restart: { shape: "triangle", colour: "fault", kinds: ["restart"], help: "A rank starts again" },
  return: { shape: "bar", colour: "good", kinds: ["return", "leave"], help: "A rank returns, exits or leaves" },
  unfinished: { shape: "bar", colour: "bad", kinds: ["end"], help: "Where a rank was when the world ended" },
  fail: { shape: "cross", colour: "bad", kinds: ["fail"], help: "A rank ends with an error" },
  crash: { shape: "barred", colour: "bad", kinds: ["crash"], help: "A rank crashes" },
  timeout: { shape: "diamond", colour: "bad", kinds: ["timeout"], help: "A wait times out" },
  peer_lost: { shape: "triangle", colour: "bad", kinds: ["peer_lost"], help: "A wait fails, since its peer died" },
  waiting: { shape: "band", colour: "wait", help: "A rank waits",
    test: (event) => isWait(event) && !isStuck(event) },
  stuck: { shape: "band", colour: "stuck", help: "A rank was still blocked when the world ended", test: isStuck },
  asleep: { shape: "band", colour: "rest", kinds: ["sleep"], help: "A rank sleeps" },
  paused: { shape: "frame", colour: "fault", kinds: ["pause"], help: "A fault holds a rank still" },
  partition: { shape: "band", colour: "cut", help: "A partition, and the messages that it holds",
    test: ({ kind, action }) => kind === "partition" || (kind === "fault" && action.endsWith("partition")) },
  culprit: { shape: "band", colour: "blame", help: "The lane of a rank that the diagnosis blames",
    test: (event) => event.lane?.culprit },
};

const MARK_OF = Object.fromEntries(
  Object.values(MARKS).flatMap((mark) => (mark.kinds ?? []).map((kind) => [kind, mark])));

// Corners, in units of the mark's size.
const POLYGONS = {
  bar: [[-0.2, -1.4], [0.2, -1.4], [0.2, 1.4], [-0.2, 1.4]],
  box: [[-0.6, -0.6], [0.6, -0.6], [0.6, 0.6], [-0.6, 0.6]],
  band: [[-1.8, -1], [1.8, -1], [1.8, 1], [-1.8, 1]],
  diamond: [[0, -1], [1, 0], [0, 1], [-1, 0]],
  triangle: [[-0.8, -1], [1, 0], [-0.8, 1]],
};

// `paper` is the colour inside a hollow shape.
function drawShape(pen, shape, colour, paper, x, y, size) {
  const hollow = shape === "ring" || shape === "barred" || shape === "frame";
  const line = (dx1, dy1, dx2, dy2) => {
    pen.moveTo(x + dx1 * size, y + dy1 * size);
    pen.lineTo(x + dx2 * size, y + dy2 * size);
  };
  Object.assign(pen, { strokeStyle: colour, fillStyle: hollow ? paper : colour });
  pen.lineWidth = shape === "cross" ? 2.5 : 1.5;
  pen.beginPath();
  if (shape === "dot" || shape === "ring") {
    pen.arc(x, y, size - 0.5, 0, 2 * Math.PI);
  } else if (shape === "barred") {
    pen.arc(x, y, size * 1.3, 0, 2 * Math.PI);
    line(-0.9, -0.9, 0.9, 0.9);
    line(-0.9, 0.9, 0.9, -0.9);
  } else if (shape === "cross") {
    line(-1, -1, 1, 1);
    line(-1, 1, 1, -1);
  } else if (shape === "arrow") {
    line(-1.8, 0, 1.8, 0);
  } else if (shape === "dashes") {
    line(-1.8, 0, -0.4, 0);
    line(0.4, 0, 1.8, 0);
  } else {
    for (const [dx, dy] of POLYGONS[shape] ?? POLYGONS.band) pen.lineTo(x + dx * size, y + dy * size);
    pen.closePath();
  }
  pen.fill();
  pen.stroke();
}
