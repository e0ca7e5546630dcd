// For faults_test.lua.
const inOrder = (things, place) => things.sort((one, other) => place(one) - place(other));
const axisLabels = () => inOrder(writing().filter(({ y }) => y < AXIS), ({ x }) => x);
const inView = (event) => chart.x(event) >= GUTTER && chart.x(event) <= chart.width;

function readShownWorld() {
  const written = writing(), labels = axisLabels();
  return {
    header: document.querySelector("header").innerText,
    names: inOrder(written.filter(({ x }) => x < GUTTER), ({ y }) => y).map(({ words }) => words).join(" | "),
    written: written.map(({ words }) => words).join("\n"),
    // The label that each death and restart stands under.
    under: chart.world.marks.filter(({ kind }) => kind === "crash" || kind === "restart")
      .map((event) => labels.findLast(({ x }) => x <= chart.x(event) + 4).words),
    culprit: (element("culprit").click(), element("tip").textContent),
  };
}

function readLegend() {
  const entries = [...element("legend").children];
  const counts = entries.map((entry) => [entry.textContent, parseInt(type(entry.textContent))]);
  entries.find((entry) => entry.textContent === "restart").click();
  const clicked = [element("filter").value, element("count").textContent];
  const icons = new Set(entries.map((entry) => entry.firstChild.toDataURL()));
  for (const event of chart.world.marks) event.explained = false;
  // These speak of arrows and lanes, and would hide a mark that has no entry of its own.
  const broad = ["message", "collective", "unreceived", "dropped", "culprit"];
  for (const entry of entries.filter(({ textContent }) => !broad.includes(textContent))) {
    type(entry.textContent);
    for (const event of chart.world.marks) event.explained ||= event.matches;
  }
  type("");
  return {
    counts: Object.fromEntries(counts), clicked, alike: entries.length - icons.size,
    unexplained: chart.world.marks.filter((event) => !event.explained).map(({ action }) => action),
  };
}

// For each pause, the times that the axis gives to its two edges.
function readPauses() {
  choose("axis", 1);
  for (let twice = 0; twice < 9; twice++) chart.zoom(2, chart.width - MARGIN);
  const frames = [], pen = chart.pen, timeAt = (x) => chart.left + (x - GUTTER - MARGIN) / chart.scale;
  pen.strokeRect = (x, y, width) => frames.push(`${timeAt(x).toFixed(3)} ${timeAt(x + width).toFixed(3)}`);
  chart.draw();
  delete pen.strokeRect;
  choose("axis", 0);
  element("fit").click();
  return frames;
}

function changeAxis() {
  const shown = () => chart.world.marks.filter((event) => !event.window && inView(event));
  element("fit").click();
  chart.zoom(8, chart.x(chart.world.marks.findLast(({ action }) => action === "receives from 1, tag 2")));
  const before = shown(), view = picture();
  choose("axis", 1);
  const after = shown();
  const span = chart.room / chart.scale;
  choose("axis", 0);
  return { events: before.length, lost: before.filter((event) => !after.includes(event)).length, span,
    returns: picture() === view };
}

const useFaults = (queries, terms) => probe(() => {
  seen.worlds = data.worlds.map((_, at) => (choose("world", at), readShownWorld()));
  element("fit").click();
  seen.hovered = hoverAll(12);
  seen.tips = Object.fromEntries(queries.map((query) => [query, visitMatches(query)]));
  seen.terms = Object.fromEntries(terms.map((term) => [term, [type(term), element("hint").textContent]]));
  seen.legend = readLegend();
  seen.pauses = readPauses();
  seen.axis = changeAxis();
});

// Changes every control, leaves for a page that goes back, and reads the controls and the chart.
function leaveAndReturn() {
  const leave = () => {
    choose("world", 0);
    choose("axis", 1);
    element("filter").focus();
    document.execCommand("insertText", false, "crash");
    location.href = "back.html";
  };
  const report = () => {
    probe(() => {
      const world = element("world").selectedOptions[0].text;
      seen.controls = [world, element("axis").value, Boolean(element("filter").value)];
      seen.chart = [chart.world.title, chart.axis, chart.world.marks.some(({ matches }) => !matches)];
    });
    top.postMessage(document.body.dataset.seen, "*");
  };
  const returned = performance.getEntriesByType("navigation")[0].type === "back_forward";
  onpageshow = () => setTimeout(returned ? report : leave);
}
