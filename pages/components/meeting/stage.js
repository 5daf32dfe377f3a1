// One image in the deep-zoom viewer. An image has:
//   url   under which case_routes.py serves it; offersOutlines; isLoop
//   view  null, or a marked {box: [left, top, right, bottom], has_outlines, frame}
// A preloaded overview lies under the tiles, so that an image appears without a request. The
// tiles are loaded only once the view needs more detail than the overview has.

const OUTLINE_COLOUR = "#ffeb3b";

async function fetchChecked(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(await response.text());
  return response;
}
const fetchJson = async (url) => (await fetchChecked(url)).json();
const loadImage = (src) => new Promise((resolve, onerror) => {
  const image = Object.assign(new Image(), { src, onerror, onload: () => resolve(image) });
});

const LOADERS = {
  geometry: fetchJson,
  overview: async (url) => createImageBitmap(await (await fetchChecked(url)).blob()),
  frames: async (url) => Promise.all((await fetchJson(url)).map(loadImage)),
  async outlines(url) {
    const { title, polygons, mapUrl } = await fetchJson(url);
    const path = new Path2D();
    for (const points of polygons) tracePath(path, points);
    return { title, path, count: polygons.length, map: mapUrl && (await loadImage(mapUrl)) };
  },
};

class Stage {
  cache = new Map(); // a promise for each part of each image, by the image's URL
  shown = null;

  constructor(root, settings) {
    Object.assign(this, { root, settings });
    this.osd = createDeepZoom(this.getPart("tiles"));
    this.osd.addHandler("update-viewport", () => this.draw());
    this.timer = setInterval(() => this.shown?.isPlaying && this.stepFrame(1), 1000 / settings.framesPerSecond);
  }

  getPart = (name) => this.root.querySelector(`.${name}`);

  load({ url }, part) {
    if (!this.cache.has(url)) this.cache.set(url, {});
    const parts = this.cache.get(url);
    parts[part] ??= LOADERS[part](`${url}/${part}`).catch((error) => {
      delete parts[part]; // so that the next visit tries again
      throw error;
    });
    return parts[part];
  }

  // Loads `images` one after another, and drops all others from memory.
  async preload(images) {
    this.preloaded = images;
    for (const url of this.cache.keys()) {
      if (!images.some((image) => image.url === url)) this.cache.delete(url);
    }
    for (const image of images) {
      const parts = ["geometry", "overview", image.isLoop && "frames", image.view?.has_outlines && "outlines"];
      for (const part of parts.filter(Boolean)) {
        if (this.preloaded !== images) return;
        await this.load(image, part).catch(() => {}); // `show` reports the error
      }
    }
  }

  // Resolves once `image` is drawn. Null empties the stage.
  async show(image) {
    const request = (this.request = {});
    this.shown = null;
    this.osd.close();
    for (const name of ["underlay", "overlay"]) this.getPart(name).width = 0;
    this.getPart("legend").textContent = "";
    this.getPart("scale").hidden = true;
    if (!image) return;
    const [geometry, overview] = await Promise.all([this.load(image, "geometry"), this.load(image, "overview")]);
    if (request !== this.request) return;
    await new Promise((resolve) => {
      this.osd.addOnceHandler("open", resolve);
      const tileSource = buildTileSource({ ...geometry, url: `${image.url}/tiles` }, this.settings.tilePx);
      this.osd.open({ tileSource, opacity: 0 });
    });
    if (request !== this.request) return;
    const view = geometry.substituteNote ? null : image.view;
    const shown = (this.shown = { image, geometry, overview, frame: view?.frame ?? 0, isPlaying: image.isLoop && !view });
    this.fitBox(view?.box ?? geometry.contentBox, true);
    this.draw();
    if (view?.has_outlines) await this.toggleOutlines();
    if (image.isLoop) shown.frames = await this.load(image, "frames");
    this.stepFrame(0);
  }

  fitBox([left, top, right, bottom], isImmediate) {
    const { viewport } = this.osd;
    viewport.fitBounds(viewport.imageToViewportRectangle(left, top, right - left, bottom - top), isImmediate);
  }

  fitImage = () => this.shown && this.fitBox(this.shown.geometry.contentBox, false);
  zoomBy = (factor) => this.shown && this.osd.viewport.zoomBy(factor).applyConstraints();

  // `across` and `down` are fractions of the visible part.
  panBy(across, down) {
    const { width, height } = this.osd.viewport.getBounds();
    if (this.shown) this.osd.viewport.panBy(new OpenSeadragon.Point(across * width, down * height)).applyConstraints();
  }

  async toggleOutlines() {
    const { shown } = this;
    if (!shown?.image.offersOutlines) return;
    shown.hasOutlines = !shown.hasOutlines;
    shown.outlines = await this.load(shown.image, "outlines");
    this.draw();
  }

  setPlaying(isPlaying) {
    if (this.shown) this.shown.isPlaying = isPlaying;
  }

  stepFrame(step) {
    const count = this.shown?.frames?.length;
    if (!count) return;
    this.shown.frame = (this.shown.frame + step + count) % count;
    this.draw();
  }

  // The view that the viewer is at or moving to, or null if none can be marked.
  getView() {
    if (!this.shown || this.shown.geometry.substituteNote) return null;
    const { geometry, hasOutlines = false, frame } = this.shown;
    const { x, y, width, height } = this.osd.viewport.viewportToImageRectangle(this.osd.viewport.getBounds());
    const box = [Math.max(x, 0), Math.max(y, 0), Math.min(x + width, geometry.width), Math.min(y + height, geometry.height)];
    return { box: box.map(Math.round), has_outlines: hasOutlines, frame };
  }

  draw() {
    if (!this.shown || !this.osd.world.getItemCount()) return;
    const { geometry, overview, frames, frame, outlines, hasOutlines } = this.shown;
    const view = this.osd.viewport.viewportToImageRectangle(this.osd.viewport.getBounds(true));
    const { clientWidth, clientHeight } = this.getPart("overlay");
    const state = JSON.stringify([view, clientWidth, clientHeight, frames && frame, hasOutlines && Boolean(outlines)]);
    if (state === this.shown.drawnState) return;
    this.shown.drawnState = state;
    const zoom = clientWidth / view.width;
    const needsTiles = !frames && overview.width < geometry.width * Math.min(zoom * devicePixelRatio, 1);
    this.osd.world.getItemAt(0).setOpacity(needsTiles ? 1 : 0);
    const bounds = [0, 0, geometry.width, geometry.height];
    prepareCanvas(this.getPart("underlay"), view).drawImage(frames?.[frame] ?? overview, ...bounds);
    this.getPart("overlay").width = 0;
    const legend = [geometry.substituteNote, frames && `Frame ${frame + 1} of ${frames.length}`];
    if (hasOutlines && outlines) {
      const context = prepareCanvas(this.getPart("overlay"), view);
      // The map fades as the view closes in, since it has the resolution of the overview.
      context.globalAlpha = outlines.map ? Math.min((2 * view.width) / geometry.width, 1) : 1;
      if (outlines.map) context.drawImage(outlines.map, ...bounds);
      context.strokeStyle = OUTLINE_COLOUR;
      context.lineWidth = 2 / zoom;
      context.stroke(outlines.path);
      legend.push(outlines.map || outlines.count ? outlines.title : `${outlines.title}: none`);
    }
    this.getPart("legend").textContent = legend.filter(Boolean).join(" · ");
    this.getPart("scale").hidden = !geometry.mpp;
    updateScaleBar(this.getPart("scale"), geometry.mpp, zoom);
  }

  destroy() {
    clearInterval(this.timer);
    this.shown = this.request = this.preloaded = null;
    this.osd.destroy();
  }
}

