// Steps through a meeting's screens in the browser, so that no key waits for the server. It is sent:
//   screens   [{key, caseId, title, subtitle, flag, columns, hasAlignedRows, image, isBlind}], where a
//             column is {paragraphs: [{text, style, label, tone}], isHighlighted}; stage.js describes an image
//   startKey  the screen to start on, unless the address names one
//   status    the footer's text; message, {id, text} to show once; fontSizes, in em by style
// It sends an action: {type: "form" | "close", caseId} or {type: "mark", caseId, image, view, isMarked}.

const presenters = new WeakMap();
const PRELOAD_COUNT = 6;
const MESSAGE_MS = 4000;
const FORM_TIMEOUT_MS = 15000;
const ZOOM_FACTOR = 1.6;
const PAN_FRACTION = 0.25;
const MAX_FONT_SCALE = 1.3;
const KEY_COMMANDS = {
  ArrowRight: "next", ArrowDown: "next", PageDown: "next", " ": "next",
  ArrowLeft: "previous", ArrowUp: "previous", PageUp: "previous",
  n: "nextCase", Home: "first", End: "last",
  "+": "zoomIn", "=": "zoomIn", "-": "zoomOut", 0: "fitImage",
  o: "toggleOutlines", m: "markView", p: "togglePlayback", "[": "previousFrame", "]": "nextFrame",
  d: "openForm", f: "toggleFullScreen", Escape: "close",
};
const PAN_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const findDialog = () => document.querySelector("[role=dialog]");

class Presenter {
  commands = {
    next: () => this.goTo(this.index + 1),
    previous: () => this.goTo(this.index - 1),
    first: () => this.goTo(0),
    last: () => this.goTo(this.data.screens.length - 1),
    nextCase: () => this.goTo(this.findLastOfCase() + 1),
    zoomIn: () => this.stage.zoomBy(ZOOM_FACTOR),
    zoomOut: () => this.stage.zoomBy(1 / ZOOM_FACTOR),
    fitImage: () => this.stage.fitImage(),
    toggleOutlines: () => this.stage.toggleOutlines().catch((error) => this.showMessage(error.message)),
    togglePlayback: () => this.stage.setPlaying(!this.stage.shown?.isPlaying),
    previousFrame: () => this.stepFrame(-1),
    nextFrame: () => this.stepFrame(1),
    markView: () => this.markView(),
    openForm: () => this.openForm(),
    toggleFullScreen: () => (document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen()),
    close: () => this.send({ type: "close", caseId: this.screen.caseId }),
  };

  constructor(root, data) {
    this.root = root;
    this.stage = new Stage(this.getPart(".stage"), data);
    this.listening = new AbortController();
    const { signal } = this.listening;
    window.addEventListener("keydown", (event) => this.handleKey(event), { signal, capture: true });
    window.addEventListener("resize", () => this.fitText(), { signal });
    document.fonts.addEventListener("loadingdone", () => this.fitText(), { signal });
    for (const button of root.querySelectorAll("[data-command]")) {
      button.onclick = this.commands[button.dataset.command];
      button.onmousedown = (event) => event.preventDefault(); // a focused button would take the space bar
    }
  }

  getPart = (selector) => this.root.querySelector(selector);
  getButton = (command) => this.getPart(`[data-command=${command}]`);
  findLastOfCase = () => this.data.screens.findLastIndex(({ caseId }) => caseId === this.screen.caseId);

  update(data, send) {
    const previous = this.data;
    Object.assign(this, { data, send });
    const key = this.screen?.key ?? new URLSearchParams(location.search).get("screen");
    const indices = [key, data.startKey].map((expected) => data.screens.findIndex((screen) => screen.key === expected));
    // A screen that is gone, such as an unmarked view, gives way to the one before it.
    if (previous) indices[1] = Math.max(Math.min(this.index, data.screens.length) - 1, 0);
    this.goTo(indices.find((index) => index >= 0) ?? 0);
    if (data.message && data.message.id !== previous?.message?.id) this.showMessage(data.message.text);
  }

  handleKey(event) {
    if (findDialog() || this.isAwaitingForm || event.ctrlKey || event.metaKey) return;
    if (event.altKey && event.key.length > 1) return; // the browser's own Back and Forward
    if (event.key === " " && event.target.closest?.("button")) return;
    const direction = event.shiftKey && PAN_DIRECTIONS[event.key];
    const command = KEY_COMMANDS[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (direction) this.stage.panBy(...direction.map((sign) => sign * PAN_FRACTION));
    else if (command) this.commands[command]();
    else return;
    event.preventDefault();
  }

  goTo(index) {
    const { screens, status } = this.data;
    const [previous, screen] = [this.screen, screens[index]];
    if (!screen) return;
    Object.assign(this, { index, screen });
    const { image } = screen;
    this.root.classList.toggle("has-image", Boolean(image));
    this.getPart("h2").textContent = screen.title;
    this.getPart(".subtitle").textContent = screen.subtitle;
    this.getPart(".status").textContent = [screen.flag, status].filter(Boolean).join("\n");
    this.getPart(".position").textContent = `${index + 1} of ${screens.length}`;
    this.getButton("previous").disabled = index === 0;
    this.getButton("next").disabled = index === screens.length - 1;
    this.getButton("togglePlayback").hidden = !image?.isLoop;
    this.getButton("toggleOutlines").hidden = !image?.offersOutlines;
    this.getButton("markView").lastChild.textContent = image?.view ? "Unmark" : "Mark view";
    this.getButton("openForm").hidden = !screen.caseId;
    this.getButton("openForm").lastChild.textContent = screen.isBlind ? "Read blind" : "Decision";
    this.renderColumns(screen);
    const url = new URL(location);
    url.searchParams.set("screen", screen.key);
    history.replaceState(history.state, "", url);
    if (previous?.key !== screen.key || JSON.stringify(previous.image) !== JSON.stringify(image)) this.showImage(screen);
  }

  async showImage(screen) {
    const listImages = (screens) => screens.map(({ image }) => image).filter(Boolean);
    const following = listImages(this.data.screens.slice(this.index)).slice(0, PRELOAD_COUNT);
    const preceding = listImages(this.data.screens.slice(0, this.index)).slice(-2).reverse();
    this.showMessage("");
    delete this.root.dataset.drawn;
    const drawn = this.stage.show(screen.image);
    this.stage.preload([...following, ...preceding]);
    await drawn.catch((error) => screen.key === this.screen.key && this.showMessage(error.message, Infinity));
    if (screen.key === this.screen.key) this.root.dataset.drawn = screen.key;
  }

  renderColumns({ columns, hasAlignedRows }) {
    const renderParagraph = ({ text, style, label, tone }) => {
      const paragraph = element("p", ...(label ? [element("b", label), " "] : []), text);
      paragraph.style.setProperty("--size", this.data.fontSizes[style]);
      return Object.assign(paragraph, { className: `${style} ${tone}`, dir: "auto" });
    };
    const container = this.getPart(".columns");
    container.classList.toggle("aligned", hasAlignedRows);
    container.style.setProperty("--row-count", Math.max(1, ...columns.map(({ paragraphs }) => paragraphs.length)));
    container.replaceChildren(
      ...columns.map(({ paragraphs, isHighlighted }) =>
        Object.assign(element("section", ...paragraphs.map(renderParagraph)), { className: isHighlighted ? "highlighted" : "" }),
      ),
    );
    this.fitText();
  }

  // The server only estimates the text's size, so take the largest scale at which it fits, with
  // no word broken.
  fitText() {
    const container = this.getPart(".columns");
    const paragraphs = [...container.querySelectorAll("p")];
    container.classList.add("measuring");
    for (let scale = MAX_FONT_SCALE; scale > 0.65; scale -= 0.1) {
      container.style.fontSize = `${scale}em`;
      const hasWideWord = scale > 1 && paragraphs.some((own) => own.scrollWidth > own.clientWidth);
      if (scale < 1.05) container.classList.remove("measuring");
      if (!hasWideWord && container.scrollHeight <= container.clientHeight) break;
    }
    container.classList.remove("measuring");
  }

  showMessage(text, durationMs = MESSAGE_MS) {
    clearTimeout(this.messageTimer);
    this.getPart(".message").textContent = text;
    if (text && durationMs < Infinity) this.messageTimer = setTimeout(() => this.showMessage(""), durationMs);
  }

  stepFrame(step) {
    this.stage.setPlaying(false);
    this.stage.stepFrame(step);
  }

  markView() {
    const { image, caseId } = this.screen;
    const view = image && (image.view ?? this.stage.getView());
    if (view) this.send({ type: "mark", caseId, image, view, isMarked: !image.view });
  }

  // Keys are ignored until the form has the focus, so that early typing runs no command. It gets the
  // focus once every field has loaded, because Tab would skip a skeleton and the typed text would be lost.
  async openForm() {
    const { caseId, isBlind } = this.screen;
    if (!caseId) return;
    this.goTo(this.findLastOfCase());
    this.send({ type: "form", caseId, isBlind });
    this.isAwaitingForm = true;
    const deadline = performance.now() + FORM_TIMEOUT_MS;
    let field;
    while (!field && performance.now() < deadline && !this.listening.signal.aborted) {
      await new Promise((resolve) => setTimeout(resolve, 30));
      if (findDialog()?.querySelector("[data-testid^=stSkeleton]")) continue;
      field = findDialog()?.querySelector(":is(textarea, [class*=st-key-unmask] button):not([data-stale=true] *)");
    }
    field?.focus();
    this.isAwaitingForm = false;
  }

  destroy() {
    this.listening.abort();
    this.stage.destroy();
    if (document.fullscreenElement) document.exitFullscreen();
  }
}

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".tb-presenter");
  if (!presenters.has(root)) presenters.set(root, library().then(() => new Presenter(root, data)));
  presenters.get(root).then((presenter) => presenter.update(data, (action) => setTriggerValue("action", action)));
  return () => {
    presenters.get(root)?.then((presenter) => presenter.destroy());
    presenters.delete(root);
  };
}
