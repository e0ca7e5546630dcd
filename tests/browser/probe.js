// Appended to a copy of the page. It uses the controls as a person would, and leaves what it saw
// in the document as JSON.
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

function useControls() {
  const fitted = (element("fit").click(), picture());
  seen.zooms = changes(() => send("wheel", 600, 100, { deltaY: -600, ctrlKey: true }));
  seen.pans = changes(() => {
    send("pointerdown", 600, 100);
    send("pointermove", 520, 100, { buttons: 1 });
    send("pointerup", 520, 100);
  });
  seen.fits = (element("fit").click(), picture()) === fitted;
  seen.dims = changes(() => type("tag:7"));
  seen.counts = window.QUERIES.map(type);
  element("next").click();
  seen.next = element("tip").textContent;
  type("");
  element("culprit").click();
  seen.culprit = element("tip").textContent;
  seen.by_time = changes(() => {
    element("axis").value = "time";
    element("axis").dispatchEvent(new Event("change"));
  });
}

try {
  seen.text = document.querySelector("header").innerText;
  seen.title = document.title;
  if (!document.querySelector("main").hidden) {
    seen.tips = hoverAll(window.STEP);
    useControls();
  }
  seen.intruders = document.querySelectorAll("img, header b").length + ("hacked" in window);
  seen.fetched = performance.getEntriesByType("resource").length;
} catch (error) {
  seen.errors.push(error.stack);
}
document.body.dataset.seen = encodeURIComponent(JSON.stringify(seen));
