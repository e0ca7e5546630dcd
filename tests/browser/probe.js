// Appended to a copy of the page, with a script that uses these to work the controls as a person
// would. What that puts in `seen` is left in the document as JSON.
const seen = { errors: window.errors };
const element = (id) => document.getElementById(id);

function send(type, x, y, more) {
  const box = element("chart").getBoundingClientRect(), Kind = type === "wheel" ? WheelEvent : PointerEvent;
  element("chart").dispatchEvent(new Kind(type, { clientX: box.left + x, clientY: box.top + y, ...more }));
}

// Every distinct tip under a grid of points.
function hoverAll(step) {
  const tips = new Set(), { clientWidth, clientHeight } = element("chart");
  for (let y = 0; y < clientHeight; y += step) {
    for (let x = 0; x < clientWidth; x += step) {
      send("pointermove", x, y);
      if (!element("tip").hidden) tips.add([...element("tip").children].map((line) => line.textContent).join("\n"));
      element("chart").dispatchEvent(new PointerEvent("pointerleave"));
    }
  }
  return [...tips].sort().join("\n\n");
}

// No frame is drawn while this script runs, so it draws the one that is due.
function picture() {
  if (chart.pending) chart.draw();
  return element("chart").toDataURL();
}

function type(query) {
  element("filter").value = query;
  element("filter").dispatchEvent(new Event("input"));
  return element("count").textContent;
}

function changes(action) {
  const before = picture();
  action();
  return picture() !== before;
}

function choose(id, index) {
  element(id).selectedIndex = index;
  element(id).dispatchEvent(new Event("change"));
}

// What a frame writes, as {words, x, y}.
function writing() {
  const written = [], pen = element("chart").getContext("2d");
  pen.fillText = (words, x, y) => written.push({ words, x, y });
  chart.draw();
  delete pen.fillText;
  return written;
}

// The tip of each event that matches.
function visitMatches(query) {
  const found = Array.from({ length: parseInt(type(query)) }, () => {
    element("next").click();
    return [...element("tip").children].map((line) => line.textContent).join("\n");
  });
  type("");
  element("fit").click();
  return found;
}

function probe(use) {
  try {
    seen.text = document.querySelector("header").innerText;
    seen.title = document.title;
    if (!document.querySelector("main").hidden) use();
    seen.intruders = document.querySelectorAll("img, header b").length + ("hacked" in window);
    seen.fetched = performance.getEntriesByType("resource").length;
  } catch (error) {
    seen.errors.push(error.stack);
  }
  document.body.dataset.seen = encodeURIComponent(JSON.stringify(seen));
}
