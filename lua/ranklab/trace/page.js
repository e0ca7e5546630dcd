// The page's controls. The user's text reaches the page only through textContent and fillText.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const [title, status, diagnosis, traceNotes] = data.about;
const chart = new Chart(byId("chart"), byId("scroller"));
const tip = byId("tip");
let matches = [], pinned = false;

function addLine(tag, words) {
  if (words) tip.appendChild(document.createElement(tag)).textContent = words;
}

function describeEvent(event) {
  const length = event.until ? `, for ${formatTime(event.until.time - event.time)}` : "";
  addLine("b", event.window ? event.action : `rank ${event.rank} ${event.action}`);
  const when = !event.window && `at ${formatTime(event.time)}${length}`;
  addLine("small", [when, event.where].filter(Boolean).join(" \u00b7 "));
  if (!PASSIVE.has(event.kind)) addLine("code", event.source);
}

function describe(subject) {
  const message = subject.events ? subject : subject.message;
  const events = message?.events ?? [subject];
  tip.replaceChildren();
  events.filter((event) => event.kind !== "deliver" || !message.receive).forEach(describeEvent);
  const payloads = new Set(events.map((event) => event.payload).filter(Boolean));
  if (payloads.size) addLine("b", !message ? "text" : payloads.size > 1 ? "payload, sent and received" : "payload");
  for (const payload of payloads) addLine("code", payload);
  if (!message || message.fate === "received") return;
  addLine("b", `never received: ${message.match ? "no wait took it from its request" : message.fate}`);
}

function focus(subject, x, y, pin = false) {
  chart.highlight(subject?.message ?? subject);
  pinned = pin && Boolean(subject);
  tip.hidden = !subject;
  tip.classList.toggle("pinned", pinned);
  if (!subject) return;
  describe(subject);
  const beside = (at, size, room) => Math.max(4, at + size + 18 < room ? at + 14 : at - size - 14);
  tip.style.left = `${beside(x, tip.offsetWidth, innerWidth)}px`;
  // Below the controls where there is room, so that a pinned tip does not cover them.
  const highest = Math.min(chart.scroller.offsetTop, innerHeight - tip.offsetHeight);
  tip.style.top = `${Math.max(highest, beside(y, tip.offsetHeight, innerHeight))}px`;
}

function point(pointer, pin) {
  const box = chart.canvas.getBoundingClientRect(), { clientX: x, clientY: y } = pointer;
  focus(chart.find(x - box.left, y - box.top), x, y, pin);
}

// Returns an action that visits each of the events in turn.
function tour(listEvents) {
  let last;
  return () => {
    const events = listEvents();
    last = events[(events.indexOf(last) + 1) % events.length];
    if (!last) return;
    chart.reveal(last);
    const box = chart.canvas.getBoundingClientRect();
    focus(last, box.left + Math.max(GUTTER, chart.x(last)), box.top + chart.y(last.rank), true);
  };
}

function filter() {
  const query = byId("filter").value.trim();
  const found = applyFilter(chart.world, query);
  matches = found.matches;
  byId("count").textContent = query && `${matches.length} of ${chart.world.marks.length}`;
  byId("hint").textContent = found.hint;
  byId("next").hidden = !query;
  focus(null);
  chart.redraw();
}

function culprits() {
  return chart.world.lanes.filter((lane) => lane.culprit && lane.last).map((lane) => lane.last);
}

function showDiagnosis(details, words) {
  const [cause, ...evidence] = words.split("\n");
  details.hidden = !words;
  details.firstChild.textContent = cause;
  details.lastChild.textContent = evidence.join("\n").replace(/^\n+/, "");
}

// Each entry is also a button that filters by its word.
function showLegend() {
  const style = getComputedStyle(document.body), colour = (name) => style.getPropertyValue(`--${name}`);
  byId("legend").replaceChildren(...Object.entries(MARKS).map(([word, mark]) => {
    const entry = document.createElement("button"), icon = document.createElement("canvas");
    [icon.width, icon.height] = [20 * devicePixelRatio, 16 * devicePixelRatio];
    const pen = icon.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    drawShape(pen, mark.shape, colour(mark.colour), colour("paper"), 10, 8, 5);
    entry.append(icon, word);
    entry.title = mark.help;
    entry.onclick = () => {
      byId("filter").value = byId("filter").value === word ? "" : word;
      filter();
    };
    return entry;
  }));
}

function showNotes(notes) {
  byId("notes").textContent = notes.join(" ");
  byId("notes").hidden = !notes.length;
}

// A long trace opens at its end, where the failure is, and a tall one at its first culprit.
function showWorld() {
  const world = readWorld(data.worlds[byId("world").selectedIndex], data.texts);
  showNotes([...traceNotes, ...world.notes]);
  showDiagnosis(byId("ending"), world.diagnosis && `This world ended in ${world.diagnosis}`);
  chart.show(world);
  if (chart.axis === "column" && chart.scale < 3) chart.look(Infinity, 12);
  const [culprit] = culprits();
  if (culprit) chart.centre(culprit.rank);
  else chart.scroll(-chart.top);
  byId("culprit").hidden = !culprit;
  filter();
}

function connectPointer() {
  const { canvas, scroller } = chart;
  let drag;
  canvas.onpointerdown = (pointer) => {
    drag = { x: pointer.clientX, y: pointer.clientY, travel: 0 };
  };
  canvas.onpointermove = (pointer) => {
    if (!drag || !pointer.buttons) return pinned || point(pointer, false);
    const dx = drag.x - pointer.clientX, dy = drag.y - pointer.clientY;
    drag = { x: pointer.clientX, y: pointer.clientY, travel: drag.travel + Math.hypot(dx, dy) };
    chart.scroll(dy);
    chart.pan(dx);
    focus(null);
  };
  canvas.onpointerup = (pointer) => {
    if (drag?.travel < 4) point(pointer, true);
    drag = null;
  };
  canvas.onpointerleave = () => pinned || focus(null);
  canvas.addEventListener("wheel", (wheel) => {
    const sideways = wheel.shiftKey || Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY);
    const scrolls = scroller.scrollHeight > scroller.clientHeight && !wheel.ctrlKey && !wheel.metaKey;
    const pixels = (sideways && wheel.deltaX || wheel.deltaY) * (wheel.deltaMode ? 30 : 1);
    focus(null);
    if (!sideways && scrolls) return;
    wheel.preventDefault();
    if (sideways) chart.pan(pixels);
    else chart.zoom(2 ** (-pixels / 240), wheel.clientX - canvas.getBoundingClientRect().left);
  }, { passive: false });
}

function connectControls() {
  const moving = (move) => () => {
    focus(null);
    move();
  };
  const keys = {
    "+": byId("in").onclick = moving(() => chart.zoom(2)),
    "-": byId("out").onclick = moving(() => chart.zoom(0.5)),
    "0": byId("fit").onclick = moving(() => chart.fit()),
    ArrowLeft: moving(() => chart.pan(-chart.room / 4)),
    ArrowRight: moving(() => chart.pan(chart.room / 4)),
    Escape: () => focus(null),
    "/": () => byId("filter").focus(),
  };
  keys["="] = keys["+"];
  byId("next").onclick = tour(() => matches);
  byId("culprit").onclick = tour(culprits);
  byId("filter").oninput = filter;
  byId("filter").onkeydown = (key) => {
    if (key.key === "Enter") byId("next").click();
  };
  byId("world").onchange = showWorld;
  byId("axis").onchange = moving(() => chart.setAxis(byId("axis").value));
  document.onkeydown = (key) => {
    if (!keys[key.key] || key.ctrlKey || key.metaKey || key.altKey) return;
    if (["INPUT", "SELECT"].includes(key.target.tagName)) return;
    key.preventDefault();
    keys[key.key]();
  };
  chart.scroller.onscroll = () => chart.scroll(0);
  matchMedia("(prefers-color-scheme: dark)").onchange = () => {
    showLegend();
    chart.redraw();
  };
  new ResizeObserver(() => {
    const fitted = chart.scale === chart.smallestScale;
    chart.resize();
    chart.look(chart.left, fitted ? 0 : chart.scale);
    chart.draw();
  }).observe(chart.scroller);
}

function showHeader() {
  document.title = byId("title").textContent = title;
  byId("status").textContent = byId("status").className = status;
  showDiagnosis(byId("diagnosis"), diagnosis);
  showNotes(traceNotes);
}

showHeader();
if (data.worlds.length) {
  for (const world of data.worlds) byId("world").add(new Option(world.about[0]));
  byId("world").selectedIndex = data.worlds.length - 1;
  byId("world").hidden = data.worlds.length === 1;
  showLegend();
  showWorld();
  connectPointer();
  connectControls();
} else {
  for (const part of document.querySelectorAll("nav, main, footer")) part.hidden = true;
}
