// For page_test.lua.
const useControls = (step, queries) => probe(() => {
  seen.tips = hoverAll(step);
  const fitted = (element("fit").click(), picture());
  seen.zooms = changes(() => send("wheel", 600, 100, { deltaY: -600, ctrlKey: true }));
  seen.pans = changes(() => {
    send("pointerdown", 600, 100);
    send("pointermove", 520, 100, { buttons: 1 });
    send("pointerup", 520, 100);
  });
  seen.fits = (element("fit").click(), picture()) === fitted;
  seen.dims = changes(() => type("tag:7"));
  seen.counts = queries.map(type);
  element("next").click();
  seen.next = element("tip").textContent;
  type("");
  element("culprit").click();
  seen.culprit = element("tip").textContent;
  seen.by_time = changes(() => choose("axis", 1));
});
