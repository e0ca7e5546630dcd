// Times in words, the labels of each axis, and a view carried from one axis to the other.

const TICK_SPACING = 110, LETTER_WIDTH = 7;

// To the microsecond by default, however late in the run.
function formatTime(seconds, decimals = seconds < 1e-3 ? 9 : 6) {
  const rounded = Number(seconds.toFixed(decimals));
  const [power, unit] = rounded >= 1 || !rounded ? [0, "s"] : rounded >= 1e-3 ? [3, "ms"] : [6, "\u00b5s"];
  return `${Number((rounded * 10 ** power).toFixed(decimals - power))} ${unit}`;
}

// The labels from `left` to `right`, with `scale` pixels to a second.
function ticksByTime(left, right, scale) {
  const least = Math.max(TICK_SPACING / scale, right * 1e-15), power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].find((n) => n * power >= least) * power, ticks = [];
  for (let tick = Math.ceil(left / step); tick * step <= right; tick++) {
    ticks.push({ position: tick * step, label: formatTime(tick * step, 9) });
  }
  return ticks;
}

// The labels of all columns, with `scale` pixels to one. The longest leaps in time get theirs first,
// in two rows if need be, so that an event is not read under a label from long before it.
function ticksByOrder(world, scale) {
  const { times } = world, leap = (column) => (column ? times[column] - times[column - 1] : Number.MAX_VALUE);
  if (world.ticks?.scale === scale) return world.ticks.list;
  world.leaps ??= [...times.keys()].sort((one, other) => leap(other) - leap(one));
  const taken = new Uint8Array(times.length), list = [];
  for (const position of world.leaps) {
    const rows = leap(position) > WIDEST_MOMENT ? 2 : 1;
    if (taken[position] >= rows) continue;
    const label = formatTime(times[position]);
    const under = taken.subarray(position, position + Math.ceil((label.length * LETTER_WIDTH + 12) / scale));
    if (under.includes(rows) || under.includes(2)) continue;
    under.set(under.map((labels) => labels + 1));
    list.push({ position, label });
  }
  world.ticks = { scale, list: list.sort((one, other) => one.position - other.position) };
  return list;
}

// The stretch of axis `to` that holds the events between `left` and `right` on axis `from`. In
// the middle of a long wait there are none, and it holds the nearest on each side.
function carryView(world, from, to, left, right) {
  const events = world.marks.filter((event) => !event.window);
  let shown = events.filter((event) => event[from] >= left && event[from] <= right);
  if (!shown.length) {
    shown = [events.findLast((event) => event[from] < left), events.find((event) => event[from] > right)];
  }
  const positions = shown.filter(Boolean).map((event) => event[to]).sort((one, other) => one - other);
  return [positions[0] ?? 0, positions.at(-1) ?? 0];
}
