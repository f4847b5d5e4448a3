// The citation graph: a force-directed network of few works, or all works in a disc around their keypaper.

const NETWORK_HOLDS = 300;
const NETWORK_PICKS = 150;
const NETWORK_KEYPAPERS = 30;
const READABLE_DISCS = 200;
const MOST_LABELS = 40;
const MOST_KEYPAPER_LINKS = 400;
const MOST_SELECTED_LINKS = 80;
const FEW_MATCHES = 200;
const KINDS = ["citing", "both", "cited", "indirect"];
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));
const DOT_SPACING = 4.4;

// The keypapers that led to most of these works, and at least one for each.
function keypapersOf(works) {
  const found = new Map();
  for (const work of works) for (const keypaper of work.keypapers) found.set(keypaper, (found.get(keypaper) ?? 0) + 1);
  const foremost = [...found.keys()].sort((a, b) => found.get(b) - found.get(a));
  const chosen = new Set(foremost.slice(0, NETWORK_KEYPAPERS));
  for (const { keypapers } of works) if (keypapers.length && !keypapers.some((one) => chosen.has(one))) chosen.add(keypapers[0]);
  return chosen;
}

function networkOf(works, keypapers, selected) {
  let members = new Set(works);
  if (works.length > NETWORK_HOLDS) {
    const best = works.slice(keypapers.length, keypapers.length + NETWORK_PICKS);
    members = new Set(best.length ? [...keypapersOf(best), ...best] : keypapers.slice(0, NETWORK_HOLDS));
    if (selected) for (const work of [selected, ...keypapersOf([selected])]) members.add(work);
  }
  const nodes = new Map([...members].map((work) => {
    const radius = work.isKeypaper ? 10 : Math.min(8, 3.5 + 1.4 * Math.sqrt(work.direct_links + work.co_citations / 4));
    return [work, { work, radius }];
  }));
  const links = [...members].flatMap((work) => work.cites.filter((other) => members.has(other)).map((other) => (
    { source: nodes.get(work), target: nodes.get(other), core: work.isKeypaper || other.isKeypaper }
  )));
  return { nodes: [...nodes.values()], links };
}

// Works gather around the keypapers that found them. Other citations only nudge, or all would be one knot.
function pull({ source: { work: citer }, target: { work: cited } }) {
  if (citer.round === cited.round) return 0.01;
  const later = citer.round > cited.round ? citer : cited;
  return 0.5 / Math.sqrt(later.direct_links || later.cites.length + later.citers.length);
}

function discsOf(works, keypapers, aspect) {
  const candidates = works.slice(keypapers.length);
  const reach = keypapers.map(() => 0);
  for (const work of candidates) for (const keypaper of work.keypapers) reach[keypaper.place]++;
  const discs = keypapers.map((keypaper) => ({ keypaper, members: [] }));
  for (const work of candidates) {
    // The keypaper that found the fewest works says the most about this one.
    const home = work.keypapers.reduce((a, b) => (reach[b.place] < reach[a.place] ? b : a), work.keypapers[0]);
    discs[home?.place ?? 0].members.push(work);
  }
  const hole = Math.max(5, Math.round(candidates.length / keypapers.length / 25));
  for (const disc of discs) disc.radius = DOT_SPACING * Math.sqrt(disc.members.length + hole) * 1.05 + 6;
  pack(discs, aspect);

  const hubs = discs.map(({ keypaper, x, y }) => ({ work: keypaper, radius: 0.72 * DOT_SPACING * Math.sqrt(hole), fx: x, fy: y }));
  const links = keypapers
    .flatMap((work) => work.cites.filter((other) => other.isKeypaper).map((other) => (
      { source: hubs[work.place], target: hubs[other.place], core: true }
    )))
    .slice(0, MOST_KEYPAPER_LINKS);
  return { nodes: [...hubs, ...discs.flatMap((disc) => sunflower(disc, hole))], links };
}

// Largest first, each disc takes the first free spot along a spiral.
function pack(discs, aspect) {
  const placed = [];
  let angle = 0;
  const pitch = discs.reduce((sum, disc) => sum + disc.radius, 0) / discs.length / (discs.length > READABLE_DISCS ? 5 : 40);
  for (const disc of [...discs].sort((a, b) => b.radius - a.radius)) {
    if (discs.length <= READABLE_DISCS) angle = 0;
    const overlaps = (other) => (other.x - disc.x) ** 2 + (other.y - disc.y) ** 2 < (other.radius + disc.radius) ** 2;
    do {
      disc.x = pitch * angle * Math.cos(angle) * aspect;
      disc.y = pitch * angle * Math.sin(angle);
      angle += Math.min(0.2, disc.radius / 4 / (pitch * angle + 1));
    } while (placed.findLast(overlaps));
    placed.push(disc);
  }
}

// Each kind of work takes a sector, with the best ranked nearest the keypaper.
function sunflower(disc, hole) {
  const seats = disc.members
    .map((_, i) => ({ distance: DOT_SPACING * Math.sqrt(i + hole), angle: (i * GOLDEN_ANGLE) % (2 * Math.PI) }))
    .sort((a, b) => a.angle - b.angle);
  return KINDS.flatMap((kind) => {
    const members = disc.members.filter((work) => work.kind === kind);
    return seats.splice(0, members.length).sort((a, b) => a.distance - b.distance).map(({ distance, angle }, i) => ({
      work: members[i],
      radius: members[i].direct_links > 1 ? 3.7 : 3,
      pale: members[i].direct_links < 2,
      fx: disc.x + distance * Math.sin(angle),
      fy: disc.y - distance * Math.cos(angle),
    }));
  });
}

// At a pixel or two, a square looks the same as a circle and is drawn several times faster.
function dot(context, x, y, radius, scale) {
  if (radius * scale < 2) return context.fillRect(x - 0.9 * radius, y - 0.9 * radius, 1.8 * radius, 1.8 * radius);
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
}

class CitationGraph {
  constructor(container, works, keypapers, onSelect) {
    Object.assign(this, { container, works, keypapers, selected: null, near: new Set(), matching: null });
    const style = getComputedStyle(container);
    this.font = `12px ${style.fontFamily}`;
    this.colours = Object.fromEntries(
      [...KINDS, "keypaper", "retracted", "ink"].map((name) => [name, style.getPropertyValue(`--${name}`)]),
    );
    this.canvas = new ForceGraph(container)
      .width(container.clientWidth).height(container.clientHeight)
      .minZoom(0.02).maxZoom(12).cooldownTicks(0).enableNodeDrag(false)
      .nodeRelSize(1).nodeVal((node) => node.radius ** 2)
      .nodeCanvasObject((node, context, scale) => this.drawNode(node, context, scale))
      .nodePointerAreaPaint(({ x, y, radius }, colour, context, scale) => {
        context.fillStyle = colour;
        dot(context, x, y, radius + 1, scale);
      })
      .nodeLabel((node) => Object.assign(document.createElement("span"), { textContent: node.work.heading }))
      .linkDirectionalArrowLength((link) => (link.core ? 5 : 0)).linkDirectionalArrowRelPos(1)
      .linkPointerAreaPaint(() => {})
      .onRenderFramePre((context, scale) => this.drawSelectedLinks(context, scale))
      .onRenderFramePost((context, scale) => this.drawLabels(context, scale))
      .onEngineStop(() => {
        this.fit();
        if (this.centred) this.centre(this.centred);
        container.dataset.ready = "true";
      })
      .onNodeClick((node) => onSelect(node.work));
    this.forces = { charge: this.canvas.d3Force("charge").strength((node) => (node.work.isKeypaper ? -900 : -110)), center: this.canvas.d3Force("center") };
    // The wheel and one finger scroll the page, so the graph must not hear of them.
    const forThePage = (event) => (event.touches ? event.touches.length < 2 : !event.ctrlKey && !event.metaKey);
    for (const type of ["wheel", "touchstart", "touchmove"]) {
      container.addEventListener(type, (event) => forThePage(event) && event.stopPropagation(), { capture: true, passive: true });
    }
    new ResizeObserver(() => {
      const { clientWidth: width, clientHeight: height } = container;
      if (matchMedia("print").matches || (width === this.canvas.width() && height === this.canvas.height())) return;
      this.canvas.width(width).height(height);
      this.fit();
    }).observe(container);
  }

  // Returns the number of works that it draws.
  show(view) {
    const asNetwork = view === "network";
    this.centred = null;
    const aspect = this.container.clientWidth / this.container.clientHeight;
    const data = asNetwork ? networkOf(this.works, this.keypapers, this.selected) : discsOf(this.works, this.keypapers, aspect);
    // A pull towards the middle keeps unconnected works in sight, and fills a wide frame.
    const gather = (alpha) => data.nodes.forEach((node) => {
      const strength = alpha * (node.work.cites.length + node.work.citers.length ? 1 : 4);
      node.vx -= node.x * strength * 0.06 / aspect;
      node.vy -= node.y * strength * 0.055 * aspect;
    });
    for (const [name, force] of Object.entries({ ...this.forces, gather })) this.canvas.d3Force(name, asNetwork ? force : null);
    this.canvas.d3Force("link").distance(50).strength(pull);
    const ink = Math.min(1, Math.sqrt(300 / data.links.length)); // the more lines, the fainter each
    this.canvas.linkColor((link) => `rgba(107, 124, 141, ${ink * (link.core ? 0.34 : 0.14)})`);
    this.nodes = new Map(data.nodes.sort((a, b) => a.work.place - b.work.place).map((node) => [node.work, node]));
    this.labelled = asNetwork ? this.works.length : this.keypapers.length;
    if (!asNetwork) for (const node of data.nodes) Object.assign(node, { x: node.fx, y: node.fy });
    this.canvas.warmupTicks(asNetwork ? 200 : 0).graphData(data);
    if (!asNetwork) this.fit(); // at once, since a frame drawn at another zoom is slow and wasted
    return data.nodes.length;
  }

  fit() {
    const [x, y] = ["x", "y"].map((axis) => [...this.nodes.values()].reduce(
      ([low, high], node) => [Math.min(low, node[axis] - node.radius), Math.max(high, node[axis] + node.radius)],
      [Infinity, -Infinity],
    ));
    const zoom = Math.min(2, (this.canvas.width() - 110) / (x[1] - x[0]), (this.canvas.height() - 44) / (y[1] - y[0]));
    this.canvas.centerAt((x[0] + x[1]) / 2, (y[0] + y[1]) / 2).zoom(zoom);
  }

  // A network that is still being laid out comes back here when it is done.
  centre(work) {
    const { x, y, radius } = this.nodes.get(work);
    this.centred = work;
    if (x === undefined) return;
    const at = this.canvas.graph2ScreenCoords(x, y);
    const inSight = [[at.x, this.canvas.width()], [at.y, this.canvas.height()]].every(([place, size]) => place > 20 && place < size - 20);
    if (!inSight || this.canvas.zoom() * radius < 2.5) this.canvas.centerAt(x, y).zoom(Math.max(1, this.canvas.zoom()));
  }

  zoomBy(factor) {
    this.canvas.zoom(this.canvas.zoom() * factor);
  }

  // Printing waits for no frame.
  drawWholeNow() {
    this.fit();
    this.canvas.pauseAnimation().resumeAnimation();
  }

  highlight({ selected = this.selected, matching = this.matching }) {
    const linked = selected ? [...selected.cites, ...selected.citers].sort((a, b) => a.place - b.place) : [];
    Object.assign(this, { selected, matching, near: new Set(linked.slice(0, MOST_SELECTED_LINKS)) });
    this.canvas.nodeRelSize(1); // setting any property asks for a new frame
  }

  isFaded(work) {
    return this.matching && !this.matching.has(work) && work !== this.selected;
  }

  drawNode({ work, x, y, radius, pale }, context, scale) {
    const oneOfFew = this.matching?.size < FEW_MATCHES && this.matching.has(work);
    const size = oneOfFew || work.isKeypaper ? Math.max(radius, (oneOfFew ? 4 : 2) / scale) : radius;
    context.globalAlpha = this.isFaded(work) ? 0.1 : pale && !this.matching ? 0.6 : 1;
    context.fillStyle = this.colours[work.is_retracted && size * scale < 3 ? "retracted" : work.kind];
    dot(context, x, y, size, scale);
    if (size * scale >= 3) {
      context.lineWidth = (work.is_retracted ? 2.5 : 1) / scale;
      context.strokeStyle = work.is_retracted ? this.colours.retracted : "#fff";
      context.stroke();
    }
    context.globalAlpha = 1;
  }

  drawSelectedLinks(context, scale) {
    const centre = this.nodes?.get(this.selected);
    if (!centre) return;
    context.beginPath();
    for (const work of this.near) {
      const node = this.nodes.get(work);
      if (!node) continue;
      context.moveTo(centre.x, centre.y);
      context.lineTo(node.x, node.y);
    }
    context.lineWidth = (this.near.size > 25 ? 0.6 : 1.2) / scale;
    context.strokeStyle = this.near.size > 25 ? "#1b273350" : "#1b273390";
    context.stroke();
  }

  // In order of importance, each label is drawn where it covers no other. Zooming in makes room for more.
  drawLabels(context, scale) {
    if (!this.nodes) return;
    const selected = this.nodes.get(this.selected);
    if (selected) {
      context.beginPath();
      context.arc(selected.x, selected.y, selected.radius + 3 / scale, 0, 2 * Math.PI);
      Object.assign(context, { lineWidth: 2 / scale, strokeStyle: this.colours.ink }).stroke();
    }
    const origin = this.canvas.graph2ScreenCoords(0, 0);
    const [width, height] = [this.canvas.width(), this.canvas.height()];
    const boxes = [];
    const obstacles = this.nodes.size <= NETWORK_HOLDS ? [...this.nodes.values()] : [];
    context.save();
    context.scale(1 / scale, 1 / scale);
    Object.assign(context, { textAlign: "center", textBaseline: "top", lineJoin: "round", lineWidth: 3.5, strokeStyle: "#fbfcfde6" });
    for (const { work, x, y, radius } of selected ? [selected, ...this.nodes.values()] : this.nodes.values()) {
      if (boxes.length >= MOST_LABELS) break;
      const wanted = work.place < this.labelled || work === this.selected || scale > 2 || this.matching?.size < FEW_MATCHES;
      const [middle, top] = [x * scale, (y + radius) * scale + 4];
      const inSight = middle + origin.x > 0 && middle + origin.x < width && top + origin.y > 0 && top + origin.y < height;
      if (!wanted || !inSight || this.isFaded(work)) continue;
      const half = work.label.length * 3.5 + 4;
      if (boxes.some((box) => Math.abs(box.middle - middle) < box.half + half && Math.abs(box.top - top) < 18)) continue;
      const bold = work.isKeypaper || work === this.selected;
      const covers = (node) => Math.abs(node.x * scale - middle) < half && Math.abs(node.y * scale - top - 6) < 5 + node.radius * scale;
      if (!bold && obstacles.some(covers)) continue;
      boxes.push({ middle, top, half });
      Object.assign(context, { font: `${bold ? "600 " : ""}${this.font}`, fillStyle: bold ? this.colours.ink : "#4a5a69" });
      context.strokeText(work.label, middle, top);
      context.fillText(work.label, middle, top);
    }
    context.restore();
  }
}
