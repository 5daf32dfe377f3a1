// OpenSeadragon, as the viewer and the presenter use it. Python joins this file to the front of both.

const library = () =>
  (window.openSeadragonLoaded ??= new Promise((onload) =>
    document.head.append(Object.assign(document.createElement("script"), { src: "/api/vendor/openseadragon.min.js", onload })),
  ));

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children); // strings become text, never markup
  return made;
}

const createDeepZoom = (container) =>
  OpenSeadragon({
    element: container,
    drawer: "canvas",
    showNavigationControl: false,
    maxZoomPixelRatio: 8,
    minZoomImageRatio: 1,
    visibilityRatio: 1,
    animationTime: 0.3,
    zoomPerScroll: 1.35,
    gestureSettingsMouse: { clickToZoom: false },
    keyboardNavEnabled: false, // its keys flip and turn the picture under the outlines
  });

// The tiles are at url/LEVEL/X/Y, where level 0 is full resolution.
function buildTileSource({ url, width, height }, tilePx) {
  const maxLevel = Math.ceil(Math.log2(Math.max(width, height)));
  const minLevel = Math.min(Math.log2(tilePx), maxLevel);
  const getTileUrl = (level, x, y) => `${url}/${maxLevel - level}/${x}/${y}`;
  return { width, height, tileSize: tilePx, minLevel, maxLevel, getTileUrl };
}

// Clears `canvas`, and returns its context in the coordinates of the image whose `view` it shows.
function prepareCanvas(canvas, view) {
  const scale = (canvas.clientWidth / view.width) * devicePixelRatio;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  context.translate(-view.x, -view.y);
  context.lineJoin = "round";
  return context;
}

// `container` holds a bar and its caption. `zoom` is in screen pixels to one of the image.
function updateScaleBar(container, mpp, zoom) {
  const microns = mpp && roundLength((120 / zoom) * mpp);
  const [bar, caption] = container.children;
  bar.hidden = !mpp;
  bar.style.width = `${(microns / mpp) * zoom}px`;
  const [length, unit] = microns < 1000 ? [microns, "µm"] : [microns / 1000, "mm"];
  caption.textContent = mpp ? `${+length.toPrecision(1)} ${unit}` : "No scale";
}

