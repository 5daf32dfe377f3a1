// Pan, zoom, inspect and draw on one picture. A scene has:
//   picture  {url, width, height}, with tiles at url/LEVEL/X/Y; mpp, or null; flag, a corner note
//   objects  the URL of {labels, outlines, values: [[name, unit, value of each object]]}, and
//            perhaps a line on each; traced lists the rows that show theirs when selected
//   layer    perhaps the URL of a map to lay over the picture in place of the outlines; then
//            frame {colour, points} marks one patch, and a click chooses another
//   map      for a slide, {url, cellPx, mostCells}: a picture with a pixel a cell. Then `objects` are
//            fetched for the cells in view, once few enough are, with their own styleOf and reasons
//   tools    which of those in viewer.html to offer
//   styles   [{colour, filled}]; styleOf, an index into them for each object
//   reasons  why each object is left out, or ""; regions [{colour, points}]; legend [{colours, text}]
// Coordinates are the picture's own pixels, as flat arrays of x, y.

const viewers = new WeakMap();
const DRAWING = ["tumour", "control", "ruler"];

class Viewer {
  objects = null;
  selected = -1;
  stroke = [];
  outlinesShown = true;

  constructor(root) {
    this.root = root;
    this.osd = createDeepZoom(this.part("picture"));
    this.osd.addHandler("update-viewport", () => this.draw());
    this.osd.addHandler("animation-finish", () => this.scene.map && this.fetchObjects());
    this.osd.addHandler("open", () => this.fetchObjects());
    this.osd.addHandler("canvas-click", (event) => event.quick && this.click(event));
    this.osd.addHandler("canvas-press", (event) => Object.assign(this, { stroke: this.pointOf(event), pressed: true }));
    this.osd.addHandler("canvas-drag", (event) => this.drag(event));
    this.osd.addHandler("canvas-release", () => this.release());
    root.querySelector(".tb-tools").onclick = ({ target }) => this.press(target);
    this.listening = new AbortController();
    window.addEventListener("thyroboard-show", ({ detail }) => this.jumpTo(detail), this.listening);
    this.choose("inspect");
  }

  part = (name) => this.root.querySelector(`.tb-${name}`);

  async show(scene, send) {
    const before = this.scene;
    Object.assign(this, { scene, send, stroke: this.pressed ? this.stroke : [] });
    if (before?.picture.url !== scene.picture.url) this.osd.open(buildTileSource(scene.picture, scene.tilePx));
    for (const button of this.root.querySelectorAll("[data-tool]")) {
      button.hidden = !["inspect", ...scene.tools].includes(button.dataset.tool);
    }
    Object.assign(this.part("flag"), { textContent: scene.flag, hidden: !scene.flag });
    this.part("legend").replaceChildren(
      ...scene.legend.map(({ colours, text }) => {
        const swatch = element("i");
        swatch.className = colours.length > 1 ? "ramp" : "";
        swatch.style.background = `linear-gradient(to right, ${[colours[0], ...colours]})`;
        return element("span", swatch, text);
      }),
    );
    if (before?.layer !== scene.layer) {
      this.layer = scene.layer && Object.assign(new Image(), { src: scene.layer, onload: () => this.draw() });
    }
    if (before?.map?.url !== scene.map?.url) {
      this.map = scene.map && Object.assign(new Image(), { src: scene.map.url, onload: () => this.draw() });
    }
    this.root.querySelector("[data-action=outlines]").textContent = scene.layer || scene.map ? "Map" : "Outlines";
    await this.fetchObjects();
    this.select(this.scene.layer ? -1 : this.selected);
  }

  view = () => this.osd.viewport.viewportToImageRectangle(this.osd.viewport.getBounds(true));

  objectsUrl() {
    const { objects, map, picture } = this.scene;
    if (!map) return objects;
    if (!this.osd.world.getItemCount()) return undefined;
    const { x, y, width, height } = this.view();
    const [left, top] = [x, y].map((edge) => Math.max(Math.floor(edge / map.cellPx), 0));
    const ends = [Math.min(x + width, picture.width), Math.min(y + height, picture.height)];
    const [right, bottom] = ends.map((edge) => Math.max(Math.ceil(edge / map.cellPx), 0));
    if ((right - left) * (bottom - top) > map.mostCells) return undefined;
    return `${objects}&view=${[left, top, right, bottom].map((edge) => edge * map.cellPx)}`;
  }

  async fetchObjects() {
    const url = this.objectsUrl();
    if (url === this.fetched) return;
    this.fetched = url;
    // A slide's outlines stay until the next ones come, so that panning does not blink.
    if (!url || !this.scene.map) this.objects = null;
    this.select(-1);
    const response = url && (await fetch(url));
    const objects = response?.ok ? await response.json() : null;
    if (this.fetched !== url) return;
    this.objects = objects;
    this.select(-1);
  }

  press(button) {
    const { tool, action } = button.dataset;
    if (tool) this.choose(tool);
    if (action === "fit") this.osd.viewport.goHome();
    if (action === "in" || action === "out") this.osd.viewport.zoomBy(action === "in" ? 1.6 : 1 / 1.6).applyConstraints();
    if (action === "outlines") {
      button.ariaPressed = this.outlinesShown = !this.outlinesShown;
      this.draw();
    }
  }

  choose(tool) {
    this.tool = tool;
    for (const button of this.root.querySelectorAll("[data-tool]")) {
      button.ariaPressed = button.dataset.tool === tool;
      if (button.dataset.tool === tool) this.part("hint").textContent = button.title;
    }
    this.part("hint").hidden = tool === "inspect";
    this.part("stage").classList.toggle("drawing", tool !== "inspect");
  }

  pointOf({ position }) {
    const { x, y } = this.osd.viewport.viewerElementToImageCoordinates(position);
    return [x, y].map((value) => Math.round(value * 10) / 10);
  }

  click(event) {
    const point = this.pointOf(event);
    const row = this.objects?.outlines.findIndex((points) => contains(points, ...point)) ?? -1;
    if (this.tool === "groove") this.send({ tool: "groove", points: point });
    else if (this.tool === "inspect" && this.layer) this.send({ tool: "patch", points: point });
    else if (this.tool !== "mark") this.select(row);
    else if (row >= 0) this.send({ tool: "mark", points: point, keep: this.scene.reasons[row] !== "" });
  }

  drag(event) {
    if (!DRAWING.includes(this.tool)) return;
    event.preventDefaultAction = true;
    if (this.tool === "ruler") this.stroke.length = 2;
    this.stroke.push(...this.pointOf(event));
    this.draw();
  }

  release() {
    this.pressed = false;
    if (DRAWING.includes(this.tool) && this.stroke.length >= (this.tool === "ruler" ? 4 : 8)) {
      this.send({ tool: this.tool, points: this.stroke });
      this.choose("inspect");
    } else this.stroke = [];
  }

  // To an object by its label, or to [left, top, right, bottom].
  jumpTo(label) {
    if (Array.isArray(label)) {
      const [left, top, right, bottom] = label;
      return this.osd.viewport.fitBounds(this.osd.viewport.imageToViewportRectangle(left, top, right - left, bottom - top));
    }
    const row = this.objects?.labels.indexOf(label) ?? -1;
    if (row < 0) return this.select(-1);
    const [x, y] = this.objects.outlines[row];
    const reach = 7 * this.objects.diameter;
    this.osd.viewport.fitBounds(this.osd.viewport.imageToViewportRectangle(x - reach, y - reach, 2 * reach, 2 * reach));
    this.osd.viewport.applyConstraints();
    this.select(row);
  }

  select(row) {
    this.selected = row;
    this.part("values").hidden = row < 0;
    if (row >= 0) {
      const reason = (this.objects.reasons ?? this.scene.reasons)[row];
      const lines = this.objects.values.map(([name, unit, values]) =>
        element("div", element("span", name), element("span", `${values[row]} ${unit}`)),
      );
      this.part("values").replaceChildren(element("b", reason ? `Left out: ${reason}` : "Counted"), ...lines);
    }
    this.draw();
  }

  draw() {
    if (!this.osd.world.getItemCount()) return;
    const canvas = this.part("overlay");
    const view = this.view();
    const zoom = canvas.clientWidth / view.width;
    const context = prepareCanvas(canvas, view);
    const { picture, regions, frame } = this.scene;
    if (this.outlinesShown && this.map?.complete) drawMap(context, this.map, this.scene, view);
    if (this.outlinesShown && this.layer) context.drawImage(this.layer, 0, 0, picture.width, picture.height);
    else if (this.outlinesShown && this.objects) drawObjects(context, this, view, zoom);
    for (const { points, colour } of regions.concat(frame ?? [])) drawLine(context, points, colour, zoom);
    if (this.stroke.length > 2) drawLine(context, this.stroke, "#fff", zoom, false);
    updateScaleBar(this.part("scale"), this.scene.mpp, zoom);
  }

  destroy() {
    this.listening.abort();
    this.osd.destroy();
  }
}

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".tb-viewer");
  if (!viewers.has(root)) viewers.set(root, library().then(() => new Viewer(root)));
  viewers.get(root).then((viewer) => viewer.show(data, (edit) => setTriggerValue("edit", edit)));
  return () => {
    viewers.get(root)?.then((viewer) => viewer.destroy());
    viewers.delete(root);
  };
}
