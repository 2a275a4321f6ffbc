// Scatter plots on log scales. A point is {x, y, row, tone}, where the tone names a colour of the style sheet.

const PLOT = { width: 260, height: 220, left: 40, right: 12, top: 6, bottom: 32, smallest: 1 / 8 };

function plotScales(points) {
  const largest = points.reduce((most, { x, y }) => Math.max(most, x, y), 4);
  const [low, high] = [Math.log2(PLOT.smallest) - 0.4, Math.log2(largest) + 0.4];
  const share = (value) => (Math.log2(Math.max(value, PLOT.smallest)) - low) / (high - low);
  const step = Math.ceil((high - low) / 7);
  const ticks = [];
  for (let power = -step * Math.floor(3 / step); power < high; power += step) ticks.push(2 ** power);
  return {
    ticks,
    x: (value) => PLOT.left + share(value) * (PLOT.width - PLOT.left - PLOT.right),
    y: (value) => PLOT.height - PLOT.bottom - share(value) * (PLOT.height - PLOT.top - PLOT.bottom),
  };
}

function drawAxes(pen, scale, colour, titles) {
  const line = (tone, x1, y1, x2, y2) => {
    pen.strokeStyle = colour(tone);
    pen.stroke(new Path2D(`M${x1} ${y1}L${x2} ${y2}`));
  };
  const floor = PLOT.height - PLOT.bottom;
  pen.font = `11px ${getComputedStyle(document.body).fontFamily}`;
  pen.fillStyle = colour("quiet");
  for (const tick of scale.ticks) {
    const label = tick < 1 ? `1/${1 / tick}` : tick >= 1024 ? `${tick / 1024}k` : tick;
    line("line", scale.x(tick), PLOT.top, scale.x(tick), floor);
    line("line", PLOT.left, scale.y(tick), PLOT.width - PLOT.right, scale.y(tick));
    pen.textAlign = "right";
    pen.fillText(label, PLOT.left - 4, scale.y(tick) + 4);
    pen.textAlign = "center";
    pen.fillText(label, scale.x(tick), floor + 13);
  }
  line("dot", PLOT.left, floor, PLOT.width - PLOT.right, PLOT.top);
  pen.fillText(titles.x, (PLOT.left + PLOT.width) / 2, PLOT.height - 5);
  pen.rotate(-Math.PI / 2);
  pen.fillText(titles.y, -floor / 2, 9);
  pen.rotate(Math.PI / 2);
}

// Thousands of opcodes share a few figures, so points that coincide become one larger dot.
function mergedDots(points, scale) {
  const dots = new Map();
  for (const point of points) {
    const [left, top] = [scale.x(point.x), scale.y(point.y)];
    const key = `${Math.round(left / 3)} ${Math.round(top / 3)} ${point.tone}`;
    if (!dots.has(key)) dots.set(key, { ...point, left, top, count: 0 });
    dots.get(key).count += 1;
  }
  return [...dots.values()].sort((one, other) => other.count - one.count);
}

function scatterPlot(title, titles, points, onPick) {
  const zoom = Math.max(2, devicePixelRatio);
  const label = `${title}: ${titles.y} against ${titles.x}`;
  const canvas = element("canvas", { width: PLOT.width * zoom, height: PLOT.height * zoom, role: "img", "aria-label": label });
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(document.body);
  const colour = (tone) => style.getPropertyValue(`--${tone}`);
  const scale = plotScales(points);
  const dots = mergedDots(points, scale);
  pen.scale(zoom, zoom);
  drawAxes(pen, scale, colour, titles);
  pen.globalAlpha = 0.55;
  for (const dot of dots) {
    pen.fillStyle = colour(dot.tone);
    pen.beginPath();
    pen.arc(dot.left, dot.top, 1.8 + Math.log10(dot.count) * 1.5, 0, 2 * Math.PI);
    pen.fill();
  }

  const dotAt = (event) => {
    const distance = (dot) => Math.hypot(dot.left - event.offsetX, dot.top - event.offsetY);
    return dots.filter((dot) => distance(dot) < 8).sort((one, other) => distance(one) - distance(other))[0];
  };
  canvas.addEventListener("click", (event) => dotAt(event) && onPick(dotAt(event).row));
  canvas.addEventListener("pointerleave", () => showTip());
  canvas.addEventListener("pointermove", (event) => {
    const dot = dotAt(event);
    canvas.style.cursor = dot ? "pointer" : "";
    const others = dot?.count > 1 ? ` and ${counted(dot.count - 1, "other")}` : "";
    showTip(dot && `${dot.row.key}${others}\n${titles.y} ${fixed(dot.y)}, ${titles.x} ${fixed(dot.x)}`, event);
  });
  const caption = element("figcaption", {}, title, element("span", { class: "quiet" }, counted(points.length, "point")));
  return element("figure", { class: "panel" }, caption, canvas);
}

function showTip(text, event) {
  const tip = byId("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${event.clientY + 14}px`;
}

// What can be plotted: each machine against its model, and against each earlier machine.
const PLOT_CHOICES = machines.flatMap((machine, index) => [
  ...machines.slice(0, index).map((other, otherIndex) => ({
    key: `${machine.cpu}/${other.cpu}`,
    label: `${machine.cpu} vs ${other.cpu}`,
    titles: { x: other.cpu, y: machine.cpu },
    point(row, mode) {
      const [x, y] = [otherIndex, index].map((which) => figureOf(row, which, mode)?.value);
      return { x, y, row, tone: "accent" };
    },
  })),
  ...(machine.compared ? [{
    key: machine.cpu,
    label: `${machine.cpu} vs model`,
    titles: { x: "model", y: "measured" },
    point(row, mode) {
      const { value, model, differs } = figureOf(row, index, mode) ?? {};
      return { x: model, y: value, row, tone: differs === "figure" ? direction(value, model) : "dot" };
    },
  }] : []),
]);

function plotsOf(choice, shownRows, onPick) {
  return MODE_TITLES.flatMap((title, mode) => {
    const points = shownRows.map((row) => choice.point(row, mode)).filter(({ x, y }) => x !== undefined && y !== undefined);
    return points.length ? [scatterPlot(title, choice.titles, points, onPick)] : [];
  });
}
