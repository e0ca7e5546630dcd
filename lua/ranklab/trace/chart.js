// Draws a world on a canvas, and finds what is under the pointer.

const GUTTER = 124, AXIS = 26, MARGIN = 22;
const LOWEST_LANE = 22, TALLEST_LANE = 96, WIDEST_COLUMN = 110;
const REACH = 7, DIMMED = 0.12;
const MOST_ARROWS = 6000, MOST_LABELS = 150;
const FONT = "12px system-ui, sans-serif";

const MARKS = {
  send: ["dot", "message"], receive: ["ring", "message"], log: ["box", "faint"],
  publish: ["box", "good"], edit: ["diamond", "fault"],
  post: ["ring", "faint"], match: ["dot", "faint"], cancel: ["cross", "faint"],
  start: ["bar", "faint"], return: ["bar", "good"], leave: ["bar", "good"], end: ["bar", "bad"],
  fail: ["cross", "bad"], crash: ["cross", "bad"], discard: ["cross", "fault"],
  fault: ["diamond", "fault"], timeout: ["diamond", "bad"], peer_lost: ["diamond", "bad"],
};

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
    this.world = world;
    this.resize();
    this.fit();
  }

  resize() {
    const count = this.world.lanes.length, room = this.scroller.clientHeight - AXIS;
    this.lane = Math.max(LOWEST_LANE, Math.min(TALLEST_LANE, Math.floor(room / count)));
    this.canvas.parentNode.style.height = `${Math.max(room, count * this.lane) + AXIS}px`;
    this.top = this.scroller.scrollTop;
    [this.width, this.height] = [this.scroller.clientWidth, this.scroller.clientHeight];
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    Object.assign(this.canvas.style, { width: `${this.width}px`, height: `${this.height}px` });
  }

  get extent() {
    const { times } = this.world;
    return this.axis === "time" ? [times[0] ?? 0, times.at(-1) ?? 0] : [0, times.length - 1];
  }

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
    this.centre(event.rank);
    this.look(event[this.axis] - this.room / 2 / scale, scale);
  }

  at(position) { return GUTTER + MARGIN + (position - this.left) * this.scale; }

  x(event) { return this.at(event[this.axis]); }

  y(rank) { return AXIS + (this.world.laneOf.get(rank).row + 0.5) * this.lane - this.top; }

  atTime(time) {
    if (this.axis === "time") return this.at(time);
    const column = this.world.times.findIndex((start) => start >= time);
    return column < 0 ? Infinity : this.at(column - 0.5);
  }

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
    if (!event.until && !(event.alone && event.action.includes("waiting"))) return null;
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
    const first = Math.floor(this.top / this.lane);
    const lanes = this.world.lanes.slice(first, first + Math.ceil(this.height / this.lane) + 1);
    lanes.forEach((lane) => this.drawLane(lane));
    this.world.partitions.forEach((partition, at) => this.drawPartition(partition, at));
    this.drawWaits();
    this.drawMessages();
    this.drawMarks();
    pen.globalAlpha = 1;
    this.fill("paper", 0, 0, GUTTER, this.height);
    lanes.forEach((lane) => this.drawName(lane));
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
    this.fill("rule", GUTTER, 0, 1, this.height);
    const byTime = this.axis === "time", least = 110 / this.scale;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = byTime ? [1, 2, 5, 10].find((n) => n * power >= least) * power : Math.ceil(least);
    const first = Math.ceil(this.left / step);
    let previous;
    for (let tick = 0; tick * step * this.scale < this.width; tick++) {
      const position = (first + tick) * step, time = byTime ? position : this.world.times[position];
      const label = time !== undefined && formatTime(time, byTime ? 12 : 5);
      if (!label || label === previous) continue;
      previous = label;
      this.fill("faint", this.at(position), AXIS - 6, 1, 6);
      this.write("faint", label, this.at(position) + 3, AXIS / 2);
    }
  }

  drawPartition({ start, end, label }, number) {
    const left = this.atTime(start), right = this.atTime(end);
    if (right < GUTTER || left > this.width) return;
    this.pen.globalAlpha = 0.1;
    this.band("fault", left, right, this.height / 2, this.height);
    this.pen.globalAlpha = 1;
    this.write("fault", label, Math.max(left, GUTTER) + 5, AXIS + 9 + (number % 3) * 14);
  }

  drawWaits() {
    const height = Math.min(16, this.lane - 8), painted = new Map();
    for (const event of this.world.marks) {
      const span = this.spanOf(event);
      if (!span || !this.sees(span)) continue;
      const [x1, y, x2] = span, stuck = (event.until ?? event).kind === "end";
      if (painted.get(y) === Math.round(x2) && !stuck) continue;
      painted.set(y, Math.round(x2));
      const colour = event.kind === "sleep" || event.kind === "pause" ? "rest" : stuck ? "stuck" : "wait";
      this.pen.globalAlpha = event.matches ? 1 : DIMMED;
      this.band(colour, x1, x2, y, height);
      if (event.matches) this.targets.push({ subject: event, segment: span, penalty: 4 });
      const left = Math.max(x1, GUTTER) + 6, room = Math.min(x2, this.width) - left - 8;
      const full = (stuck && event.until ? event.until : event).action;
      const label = room > 40 && [full, full.replace(/^(waits|is left waiting) in /, "")]
        .find((words) => this.pen.measureText(words).width < room);
      if (label) this.write("ink", label, left, y + 0.5);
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
    // A collective that hangs leaves many messages behind, and none is the cause.
    const stranded = message.collective && message.fate === "unread";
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
    if (message.fate === "dropped") return this.drawShape("cross", "bad", x2, y2, 4);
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
    if (this.lane < 44 || (received && (!tag || this.axis === "time" || this.scale < 36))) return;
    const label = [tag && `tag ${tag}`, !received && message.fate].filter(Boolean).join(", ");
    const along = Math.min(1, (this.lane * 0.3) / Math.abs(y2 - y1));
    const x = x1 + (x2 - x1) * along + 8, y = y1 + (y2 - y1) * along;
    const right = x + this.pen.measureText(label).width;
    const covers = (other) => Math.abs(other.y - y) < 13 && other.x < right && x < other.right;
    if (this.labels.some(covers)) return;
    this.labels.push({ x, y, right });
    this.write(this.colourOf(message), label, x, y);
  }

  drawMarks() {
    const size = this.axis === "column" && this.scale < 7 ? 2 : 4, painted = new Map();
    for (const event of this.world.marks) {
      const [shape, colour] = MARKS[event.kind] ?? [], x = this.x(event), y = this.y(event.rank);
      if (!shape || !this.sees([x, y, x, y])) continue;
      const plain = colour === "message", spot = Math.round(x / 3) * 2 + event.matches;
      if (plain && painted.get(y) === spot) continue;
      painted.set(y, spot);
      this.pen.globalAlpha = event.matches ? 1 : DIMMED;
      const grown = (plain ? size : 5) + (event === this.focus ? 2 : 0);
      this.drawShape(shape, plain ? this.colourOf(event.message) : colour, x, y, grown);
      if (event.matches) this.targets.push({ subject: event, segment: [x, y, x, y], penalty: 0 });
    }
  }

  drawShape(shape, colour, x, y, size) {
    const { pen } = this;
    pen.strokeStyle = pen.fillStyle = this.colour(colour);
    pen.lineWidth = shape === "cross" ? 2.5 : 1.5;
    pen.beginPath();
    if (shape === "dot" || shape === "ring") {
      pen.arc(x, y, size - 0.5, 0, 2 * Math.PI);
      if (shape === "ring") pen.fillStyle = this.colour("paper");
    } else if (shape === "bar") {
      pen.rect(x - 1, y - size - 2, 2, 2 * size + 4);
    } else if (shape === "box") {
      pen.rect(x - size + 2, y - size + 2, 2 * size - 4, 2 * size - 4);
    } else if (shape === "diamond") {
      for (const [dx, dy] of [[0, -1], [1, 0], [0, 1], [-1, 0], [0, -1]]) {
        pen.lineTo(x + dx * size, y + dy * size);
      }
    } else {
      for (const side of [size, -size]) {
        pen.moveTo(x - size, y - side);
        pen.lineTo(x + size, y + side);
      }
    }
    pen.fill();
    pen.stroke();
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
