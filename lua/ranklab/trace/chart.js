// Draws a world on a canvas, and finds what is under the pointer.

const GUTTER = 124, AXIS = 34, MARGIN = 22, GAP = 18;
const LOWEST_LANE = 22, TALLEST_LANE = 96, WIDEST_COLUMN = 110;
const LABELLED_LANE = 44, LONGEST_CAPTION = 70;
const REACH = 7, DIMMED = 0.12;
const MOST_ARROWS = 6000, MOST_LABELS = 150;
const CAPTIONED = new Set(["fail", "crash", "restart"]);
const FONT = "12px system-ui, sans-serif";

function distanceToSegment(x, y, [x1, y1, x2, y2]) {
  const dx = x2 - x1, dy = y2 - y1;
  const along = Math.max(0, Math.min(1, ((x - x1) * dx + (y - y1) * dy) / (dx * dx + dy * dy || 1)));
  return Math.hypot(x - x1 - along * dx, y - y1 - along * dy);
}

class Chart {
  constructor(canvas, scroller) {
    Object.assign(this, { canvas, scroller, pen: canvas.getContext("2d"), axis: "column" });
  }

  show(world) {
    [this.world, this.otherView] = [world, null];
    this.resize();
    this.fit();
  }

  resize() {
    const count = this.world.lanes.length, fixed = AXIS + this.world.gaps.length * GAP;
    const room = this.scroller.clientHeight - fixed;
    this.lane = Math.max(LOWEST_LANE, Math.min(TALLEST_LANE, Math.floor(room / count)));
    this.canvas.parentNode.style.height = `${Math.max(room, count * this.lane) + fixed}px`;
    this.top = this.scroller.scrollTop;
    [this.width, this.height] = [this.scroller.clientWidth, this.scroller.clientHeight];
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    Object.assign(this.canvas.style, { width: `${this.width}px`, height: `${this.height}px` });
  }

  get extent() { return this.axis === "time" ? this.world.period : [0, this.world.times.length - 1]; }

  get room() { return Math.max(1, this.width - GUTTER - 2 * MARGIN); }

  get smallestScale() {
    const [first, last] = this.extent;
    const scale = this.room / (last - first || 1);
    return this.axis === "time" ? scale : Math.min(Math.abs(scale), WIDEST_COLUMN);
  }

  fit() { this.look(this.extent[0], this.smallestScale); }

  // Puts `left` at the left edge, with `scale` pixels to a unit, as far as the trace allows.
  look(left, scale) {
    const [first, last] = this.extent;
    this.scale = this.allowed(scale);
    this.left = Math.max(first, Math.min(left, last - this.room / this.scale));
    this.redraw();
  }

  // Keeps the same events in view. Many columns can be one instant, so the way back is remembered.
  setAxis(axis) {
    const { left, scale, otherView } = this, fitted = scale === this.smallestScale;
    const [first, last] = carryView(this.world, this.axis, axis, left, left + this.room / scale);
    this.axis = axis;
    if (otherView?.left === left && otherView.scale === scale) {
      this.look(...otherView.back);
    } else if (fitted) {
      this.fit();
    } else {
      const wanted = this.allowed(this.room / (last - first));
      this.look((first + last - this.room / wanted) / 2, wanted);
    }
    this.otherView = { left: this.left, scale: this.scale, back: [left, scale] };
  }

  allowed(scale) {
    const largest = this.axis === "time" ? 1e11 : 4 * WIDEST_COLUMN;
    return Math.max(this.smallestScale, Math.min(scale, largest));
  }

  zoom(factor, x = GUTTER + MARGIN + this.room / 2) {
    const offset = x - GUTTER - MARGIN, scale = this.allowed(this.scale * factor);
    this.look(this.left + offset / this.scale - offset / scale, scale);
  }

  pan(pixels) { this.look(this.left + pixels / this.scale, this.scale); }

  scroll(pixels) {
    this.scroller.scrollTop += pixels;
    this.top = this.scroller.scrollTop;
    this.redraw();
  }

  centre(rank) { this.scroll(this.y(rank) - this.height / 2); }

  reveal(event) {
    const scale = this.axis === "time" ? this.scale : Math.max(this.scale, 16);
    if (event.lane) this.centre(event.rank);
    this.look(event[this.axis] - this.room / 2 / scale, scale);
  }

  at(position) { return GUTTER + MARGIN + (position - this.left) * this.scale; }

  x(event) { return this.at(event[this.axis]); }

  topOf({ row, gaps }) { return AXIS + row * this.lane + gaps * GAP - this.top; }

  // A partition has no rank, and is named under the axis.
  y(rank) { return rank === undefined ? AXIS + 9 : this.topOf(this.world.laneOf.get(rank)) + this.lane / 2; }

  sees([x1, y1, x2, y2]) {
    return Math.max(x1, x2) >= GUTTER - REACH && Math.min(x1, x2) <= this.width + REACH
      && Math.max(y1, y2) >= 0 && Math.min(y1, y2) <= this.height + REACH;
  }

  // A message that never arrived stops short of its lane.
  segmentOf(message) {
    const end = message.receive ?? message.discard ?? message.deliver;
    const x1 = message.send ? this.x(message.send) : this.at(this.extent[0]) - MARGIN;
    const y1 = this.y(message.from), y2 = this.y(message.to);
    if (end) return [x1, y1, this.x(end), y2];
    return [x1, y1, x1 + MARGIN - 4, y2 - Math.sign(y2 - y1) * this.lane * 0.4];
  }

  // The stretch of a wait. One that began before the first event kept has only its end.
  spanOf(event) {
    if (event.window || !(event.until || event.waitsAlone)) return null;
    const y = this.y(event.rank);
    return [event.until ? this.x(event) : this.at(this.extent[0]), y, this.x(event.until ?? event), y];
  }

  highlight(subject) {
    if (subject !== this.focus) this.pending ||= requestAnimationFrame(() => this.draw());
    this.focus = subject;
  }

  // Until it is drawn, `targets` is out of date.
  redraw() {
    this.targets = null;
    this.pending ||= requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { pen } = this, style = getComputedStyle(this.canvas), colours = {};
    this.pending = 0;
    this.colour = (name) => (colours[name] ??= style.getPropertyValue(`--${name}`));
    [this.targets, this.labels] = [[], []];
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    Object.assign(pen, { font: FONT, textBaseline: "middle" });
    this.fill("paper", 0, 0, this.width, this.height);
    const inView = (row) => this.topOf(row) > -this.lane && this.topOf(row) < this.height;
    const lanes = this.world.lanes.filter(inView);
    lanes.forEach((lane) => this.drawLane(lane));
    this.drawWindows("partition", this.drawPartition);
    this.drawWaits();
    this.drawWindows("pause", this.drawPause);
    this.drawMessages();
    this.drawMarks();
    pen.globalAlpha = 1;
    this.fill("paper", 0, 0, GUTTER, this.height);
    lanes.forEach((lane) => this.drawName(lane));
    this.fill("rule", GUTTER, 0, 1, this.height);
    this.world.gaps.filter(inView).forEach((gap) => this.drawGap(gap));
    this.drawAxis();
  }

  fill(colour, x, y, width, height) {
    this.pen.fillStyle = this.colour(colour);
    this.pen.fillRect(x, y, width, height);
  }

  // Clipped first, since a canvas loses precision far outside itself.
  band(colour, x1, x2, y, height) {
    const left = Math.max(x1, 0), right = Math.min(x2, this.width);
    if (right >= left) this.fill(colour, left, y - height / 2, Math.max(1, right - left), height);
  }

  write(colour, words, x, y) {
    this.pen.fillStyle = this.colour(colour);
    this.pen.fillText(words, x, y);
  }

  // Writes unless another label is in the way.
  label(colour, words, x, y) {
    const right = x + this.pen.measureText(words).width + 4;
    if (this.labels.some((other) => Math.abs(other.y - y) < 13 && other.x < right && x < other.right)) return false;
    this.labels.push({ x, y, right });
    this.write(colour, words, x, y);
    return true;
  }

  shape(shape, colour, x, y, size) {
    drawShape(this.pen, shape, this.colour(colour), this.colour("paper"), x, y, size);
  }

  drawGap(gap) {
    const top = this.topOf(gap);
    this.fill("rule", 0, top, this.width, GAP);
    this.fill("paper", 0, top + 1, this.width, GAP - 2);
    this.write("faint", gap.label, 14, top + GAP / 2 + 0.5);
  }

  drawLane(lane) {
    const y = this.y(lane.rank);
    this.band(lane.culprit ? "blame" : lane.row % 2 ? "stripe" : "paper", 0, this.width, y, this.lane);
    for (const { first, last } of lane.lives) this.band("faint", this.x(first), this.x(last), y, 1);
  }

  drawName(lane) {
    const y = this.y(lane.rank), tall = this.lane >= 36, colour = lane.culprit ? "bad" : "ink";
    this.band(lane.culprit ? "blame" : lane.row % 2 ? "stripe" : "paper", 0, GUTTER, y, this.lane);
    if (lane.culprit) this.band("bad", 0, 4, y, this.lane - 2);
    this.pen.font = `bold ${FONT}`;
    this.write(colour, `rank ${lane.rank}`, 14, tall ? y - 8 : y);
    const after = 20 + this.pen.measureText(`rank ${lane.rank}`).width;
    this.pen.font = FONT;
    const status = !lane.culprit ? lane.status : tall ? `culprit, ${lane.status}` : "culprit";
    if (tall) this.write(lane.culprit ? "bad" : "faint", status, 14, y + 8);
    else if (status !== "returned") this.write(lane.culprit ? "bad" : "faint", status, after, y);
  }

  drawAxis() {
    this.fill("paper", 0, 0, this.width, AXIS);
    this.fill("rule", 0, AXIS - 1, this.width, 1);
    const right = this.left + (this.room + MARGIN) / this.scale;
    const ticks = this.axis === "time" ? ticksByTime(this.left, right, this.scale)
      : ticksByOrder(this.world, this.scale);
    const rowEnds = [0, 0];
    let previous;
    for (const { position, label } of ticks) {
      const x = this.at(position);
      if (x < GUTTER || x > this.width || label === previous) continue;
      const { width } = this.pen.measureText(label), left = Math.min(x + 4, this.width - width - 2);
      const row = rowEnds.findIndex((end) => end < left), y = AXIS - 10 - row * 14;
      if (row < 0) continue;
      [previous, rowEnds[row]] = [label, left + width + 4];
      this.fill("faint", x, AXIS - 4, 1, 4);
      if (left > x) this.fill("faint", x, y - 6, 1, 12);
      this.write("faint", label, left, y);
    }
  }

  drawWindows(kind, draw) {
    for (const window of this.world.windows) {
      const left = Math.max(this.x(window), GUTTER - 2), right = Math.min(this.x(window.until), this.width + 2);
      if (window.kind !== kind || right < left) continue;
      this.pen.globalAlpha = window.matches ? 1 : DIMMED;
      const segment = draw.call(this, window, left, right);
      if (segment && window.matches) this.targets.push({ subject: window, segment, penalty: 3.5 });
    }
  }

  // This and the next return where the pointer finds the window.
  drawPartition(window, left, right) {
    this.band("cut", left, right, this.height / 2, this.height);
    const x = left + 5;
    const y = [0, 14, 28].map((down) => this.y() + down).find((y) => this.label("fault", window.action, x, y));
    return y && [x, y, x + this.pen.measureText(window.action).width, y];
  }

  drawPause(window, left, right) {
    const { pen } = this, y = this.y(window.rank), height = Math.min(24, this.lane - 2);
    Object.assign(pen, { strokeStyle: this.colour("fault"), lineWidth: 1.5 });
    pen.strokeRect(left, y - height / 2, right - left, height);
    if (this.lane >= LABELLED_LANE) this.label("fault", "paused", left + 3, y - height / 2 - 7);
    return [left, y, right, y];
  }

  drawWaits() {
    const height = Math.min(16, this.lane - 8), painted = new Map();
    for (const event of this.world.marks) {
      const span = this.spanOf(event);
      if (!span || !this.sees(span)) continue;
      const [x1, y, x2] = span, stuck = isStuck(event);
      if (painted.get(y) === Math.round(x2) && !stuck) continue;
      painted.set(y, Math.round(x2));
      const colour = event.kind === "sleep" ? "rest" : stuck ? "stuck" : "wait";
      this.pen.globalAlpha = event.matches ? 1 : DIMMED;
      this.band(colour, x1, x2, y, height);
      if (event.matches) this.targets.push({ subject: event, segment: span, penalty: 4 });
      const left = Math.max(x1, GUTTER) + 6, room = Math.min(x2, this.width) - left - 8;
      const full = (stuck && event.until ? event.until : event).action;
      const label = room > 40 && [full, full.replace(/^(waits|is left waiting) in /, "")]
        .find((words) => this.pen.measureText(words).width < room);
      if (label) this.write("ink", label, left, y + 0.5);
      else if (stuck && x2 <= this.width) this.drawCaption(full, "bad", x1, y);
    }
  }

  drawMessages() {
    const seen = this.world.messages
      .map((message) => ({ subject: message, segment: this.segmentOf(message), penalty: 3 }))
      .filter(({ segment }) => this.sees(segment));
    // In a crowd, a sample of the ordinary messages shows the same pattern.
    const stride = Math.ceil(seen.length / MOST_ARROWS);
    const matching = seen.filter(({ subject }) => subject.matches).length;
    seen.forEach((target, at) => {
      const message = target.subject, ordinary = message.fate === "received" && !message.fault;
      const notable = message.matches && (matching <= MOST_ARROWS || !ordinary);
      if (!notable && (Math.imul(at, 0x9e3779b1) >>> 12) % stride) return;
      this.pen.globalAlpha = message.matches ? 1 : DIMMED;
      this.drawArrow(message, target.segment, seen.length <= MOST_ARROWS / 4);
      if (!message.matches) return;
      this.targets.push(target);
      if (matching <= MOST_LABELS) this.drawLabel(message, target.segment);
    });
  }

  colourOf(message) {
    // A hang leaves behind a collective's messages and those of posted receives. None is the cause.
    const stranded = (message.collective || message.match) && message.fate === "unread";
    if (message.fate !== "received" && !stranded) return "bad";
    return message.fault ? "fault" : message.collective ? "collective" : "message";
  }

  drawArrow(message, [x1, y1, x2, y2], detailed) {
    const { pen } = this, angle = Math.atan2(y2 - y1, x2 - x1);
    pen.strokeStyle = pen.fillStyle = this.colour(this.colourOf(message));
    pen.lineWidth = message === this.focus ? 3 : detailed ? 1.3 : 1;
    pen.setLineDash(message.fate === "received" || !detailed ? [] : [5, 3]);
    pen.beginPath();
    pen.moveTo(x1, y1);
    pen.lineTo(x2, y2);
    pen.stroke();
    pen.setLineDash([]);
    if (message.fate === "dropped") return this.shape("cross", "fault", x2, y2, 4);
    if (!detailed) return;
    pen.beginPath();
    for (const [turn, back] of [[0, 3], [0.3, 12], [-0.3, 12]]) {
      pen.lineTo(x2 - back * Math.cos(angle + turn), y2 - back * Math.sin(angle + turn));
    }
    pen.fill();
  }

  // Near the sender, between its lane and the next, where it is least in the way.
  drawLabel(message, [x1, y1, x2, y2]) {
    const tag = message.events[0].tag, received = message.fate === "received";
    if (message.collective && message.fate !== "dropped") return;
    if (this.lane < LABELLED_LANE || (received && (!tag || this.axis === "time" || this.scale < 24))) return;
    const fate = !received && (message.match ? "matched" : message.fate);
    const label = [tag && `tag ${tag}`, fate].filter(Boolean).join(", ");
    const along = Math.min(1, (this.lane * 0.3) / Math.abs(y2 - y1));
    const x = x1 + (x2 - x1) * along + 8, rightmost = this.width - this.pen.measureText(label).width - 4;
    if (x < this.width) this.label(this.colourOf(message), label, Math.min(x, rightmost), y1 + (y2 - y1) * along);
  }

  drawMarks() {
    const size = this.axis === "column" && this.scale < 7 ? 2 : 4, painted = new Map();
    for (const event of this.world.marks) {
      if (!MARK_OF[event.kind] || event.window || event.kind === "sleep") continue;
      const { shape, colour } = MARK_OF[event.kind], x = this.x(event), y = this.y(event.rank);
      if (!this.sees([x, y, x, y])) continue;
      const plain = colour === "message", spot = Math.round(x / 3) * 2 + event.matches;
      if (plain && painted.get(y) === spot) continue;
      painted.set(y, spot);
      this.pen.globalAlpha = event.matches ? 1 : DIMMED;
      const grown = (plain ? size : colour === "faint" ? 4 : 5) + (event === this.focus ? 2 : 0);
      this.shape(shape, plain ? this.colourOf(event.message) : colour, x, y, grown);
      if (!event.matches) continue;
      this.targets.push({ subject: event, segment: [x, y, x, y], penalty: 0 });
      if (CAPTIONED.has(event.kind)) this.drawCaption(event.action, colour, x, y);
    }
  }

  // Under the lane's line, or else over it.
  drawCaption(action, colour, x, y) {
    if (this.lane < LABELLED_LANE) return;
    const words = action.length > LONGEST_CAPTION ? `${action.slice(0, LONGEST_CAPTION)}...` : action;
    const left = Math.max(GUTTER + 4, Math.min(x - 8, this.width - this.pen.measureText(words).width - 4));
    if (!this.label(colour, words, left, y + 16)) this.label(colour, words, left, y - 16);
  }

  // The event or message nearest to a point. Marks win over arrows, and arrows over waits.
  find(x, y) {
    if (!this.targets) this.draw();
    let best, least = Infinity;
    for (const { subject, segment, penalty } of x > GUTTER && y > AXIS ? this.targets : []) {
      const distance = distanceToSegment(x, y, segment);
      if (distance <= REACH && distance + penalty <= least) [best, least] = [subject, distance + penalty];
    }
    return best;
  }
}
