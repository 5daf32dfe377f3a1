// Drawing on top of the picture. Python joins this file to the front of viewer.js.

function tracePath(context, points, close = true) {
  context.moveTo(points[0], points[1]);
  for (let i = 2; i < points.length; i += 2) context.lineTo(points[i], points[i + 1]);
  if (close) context.closePath();
}

function contains(points, x, y) {
  let inside = false;
  for (let i = 0, j = points.length - 2; i < points.length; j = i, i += 2) {
    const [xi, yi, xj, yj] = [points[i], points[i + 1], points[j], points[j + 1]];
    if (yi > y !== yj > y && x < ((xj - xi) * (y - yi)) / (yj - yi) + xi) inside = !inside;
  }
  return inside;
}

// `view` is the visible part of the picture in its own pixels, and `zoom` screen pixels to one.
function drawObjects(context, { scene, objects, selected }, view, zoom) {
  const margin = 300;
  const paths = scene.styles.map(() => new Path2D());
  objects.outlines.forEach((points, row) => {
    const [x, y] = [points[0] - view.x, points[1] - view.y];
    if (x > -margin && y > -margin && x < view.width + margin && y < view.height + margin) {
      tracePath(paths[(objects.styleOf ?? scene.styleOf)[row]], points);
    }
  });
  context.lineWidth = Math.min(Math.max(1.7 * zoom, 1), 2) / zoom;
  scene.styles.forEach(({ colour, filled }, style) => {
    context.strokeStyle = context.fillStyle = colour;
    context.globalAlpha = 0.75;
    if (filled) context.fill(paths[style]);
    context.globalAlpha = 1;
    context.stroke(paths[style]);
  });
  if (selected < 0) return;
  drawLine(context, objects.outlines[selected], "#fff", zoom);
  if (scene.traced?.includes(selected)) {
    // Dotted, so that the groove stays visible under it.
    context.setLineDash([0, 7 / zoom]);
    context.lineCap = "round";
    drawLine(context, objects.lines[selected], "#fff", zoom, false);
    context.setLineDash([]);
  }
}

// It fades as the view closes in, so that the chromatin keeps its own colour.
function drawMap(context, image, { map, picture }, view) {
  const [width, height] = [picture.width, picture.height];
  context.imageSmoothingEnabled = false;
  context.globalAlpha = Math.min(Math.max((view.width / map.cellPx - 1) / 5, 0.1), 1);
  context.drawImage(image, 0, 0, width / map.cellPx, height / map.cellPx, 0, 0, width, height);
  context.globalAlpha = 1;
}

function drawLine(context, points, colour, zoom, close = true) {
  context.beginPath();
  tracePath(context, points, close);
  for (const [style, width] of [["#14121c", 4.5], [colour, 2.5]]) {
    context.strokeStyle = style;
    context.lineWidth = width / zoom;
    context.stroke();
  }
}

// The longest round length (1, 2 or 5 times a power of ten) that fits.
function roundLength(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return [5, 2, 1].find((step) => step * power <= most) * power;
}

