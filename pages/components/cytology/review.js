// The review gallery. Its data has `studyKey`, the digest of the `shownSource`, the number of the
// last decision that the server has `acknowledged`, and the items of each of the `views`:
// {source, label, finding, status, url, point, line, caption}.

const galleries = new WeakMap();
const QUESTIONS = { grooves: "Is this nucleus grooved?", pseudoinclusions: "Is this a pseudoinclusion?" };
const VIEW_TITLES = { sample: "Random sample", candidates: "Candidates", pseudoinclusions: "Pseudoinclusions" };
const STATUS_BY_KEY = { y: "yes", n: "no", x: "dropped" };
const MOVES = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -10, ArrowDown: 10 };
const getId = ({ source, finding, label }) => `${source} ${finding} ${label}`;

// Another tab unmounts the gallery, so its position is kept on the window.
function getPosition(studyKey) {
  if (window.thyroboardReview?.studyKey !== studyKey) {
    window.thyroboardReview = { studyKey, view: "sample", currentId: null, followsQueue: true, showsWhy: false };
  }
  return window.thyroboardReview;
}

// Grey, with the nucleus's own mean moved to mid-grey before the contrast is raised.
function enhanceContrast(image) {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  const third = image.naturalWidth / 3;
  context.imageSmoothingQuality = "high";
  context.drawImage(image, third, third, third, third, 0, 0, 1, 1);
  const [red, green, blue] = context.getImageData(0, 0, 1, 1).data;
  const luminance = Math.max(0.2126 * red + 0.7152 * green + 0.0722 * blue, 1);
  image.style.filter = `grayscale(1) brightness(${120 / luminance}) contrast(2)`;
}

class Gallery {
  pending = [];
  buttons = new Map();

  constructor(root) {
    this.root = root;
    this.select("figure img").onload = ({ target }) => enhanceContrast(target);
    root.onclick = ({ target }) => {
      const { key, view } = target.closest("button")?.dataset ?? {};
      if (view) this.selectView(view);
      else if (key) this.handleKey(key);
    };
    root.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (this.handleKey(event.key, event.repeat)) event.preventDefault();
    };
  }

  select = (selector) => this.root.querySelector(selector);

  get items() {
    return this.data.views[this.position.view];
  }

  get current() {
    return this.items.find((item) => getId(item) === this.position.currentId);
  }

  update(data, setTriggerValue) {
    const isNewStudy = this.data?.studyKey !== data.studyKey;
    Object.assign(this, { data, setTriggerValue, position: getPosition(data.studyKey) });
    this.pending = this.pending.filter(({ number }) => number > data.acknowledged);
    if (!this.items.length) this.position.view = "sample";
    if (this.position.followsQueue || !this.current) {
      this.position.currentId = getId(this.findUndecided() ?? this.current ?? this.items[0]);
    }
    const isFocusFree = document.activeElement === document.body || document.activeElement.role === "tab";
    if (isNewStudy && isFocusFree) this.root.focus({ preventScroll: true });
    this.render();
  }

  getStatus(item) {
    return this.pending.findLast((decision) => getId(decision) === getId(item))?.status ?? item.status;
  }

  // The first, because the estimate uses the sample only up to its first undecided nucleus.
  findUndecided() {
    return this.items.find((item) => this.getStatus(item) === "undecided");
  }

  handleKey(key, isRepeat = false) {
    const letter = key.toLowerCase();
    if (key in MOVES) {
      const index = this.items.indexOf(this.current) + MOVES[key];
      this.moveTo(this.items[Math.min(Math.max(index, 0), this.items.length - 1)]);
    } else if (letter === "w") {
      this.position.showsWhy = !this.position.showsWhy;
      this.moveTo(this.current);
      this.send();
    } else if (letter in STATUS_BY_KEY && !isRepeat) {
      const { source, finding, label, point } = this.current;
      const number = Math.max(this.data.acknowledged, this.pending.at(-1)?.number ?? 0) + 1;
      const wasDropped = this.getStatus(this.current) === "dropped";
      this.pending.push({ number, source, finding, label, point, wasDropped, status: STATUS_BY_KEY[letter] });
      this.moveTo(this.findUndecided() ?? this.current);
      this.send();
    } else {
      return false;
    }
    return true;
  }

  selectView(view) {
    this.position.view = view;
    this.moveTo(this.findUndecided() ?? this.items[0]);
  }

  moveTo(item) {
    Object.assign(this.position, { currentId: getId(item), followsQueue: item === this.findUndecided() });
    this.root.focus({ preventScroll: true });
    this.render();
    // A nucleus of another image clears the viewer's selection.
    const label = item.source === this.data.shownSource ? item.label : null;
    window.dispatchEvent(new CustomEvent("thyroboard-show", { detail: label }));
  }

  getExplained() {
    const { source, label } = this.current;
    return this.position.showsWhy ? [source, label] : null;
  }

  send() {
    this.setTriggerValue("message", { decisions: this.pending, explained: this.getExplained() });
  }

  // A button is reused between updates, so that its image is not fetched again.
  getButton(item) {
    let button = this.buttons.get(getId(item));
    if (button?.firstChild.getAttribute("src") !== item.url) {
      button = Object.assign(document.createElement("button"), { role: "option", tabIndex: -1 });
      button.append(Object.assign(new Image(), { loading: "lazy", src: item.url, alt: `Nucleus ${item.label}` }));
    }
    button.onclick = () => this.moveTo(item);
    Object.assign(button.dataset, { status: this.getStatus(item), finding: item.finding });
    button.ariaSelected = getId(item) === this.position.currentId;
    return button;
  }

  render() {
    const { items, current, position } = this;
    for (const image of this.root.querySelectorAll(".current img")) {
      if (image.getAttribute("src") !== current.url) image.src = current.url;
    }
    this.select("polyline").setAttribute("points", current.line.join(" "));
    this.select("b").textContent = QUESTIONS[current.finding];
    this.select(".state").textContent = `Nucleus ${items.indexOf(current) + 1}${current.caption}: ${this.getStatus(current)}`;
    this.select("[data-key=w]").ariaPressed = position.showsWhy;
    for (const button of this.root.querySelectorAll("[data-view]")) {
      const { view } = button.dataset;
      const count = this.data.views[view].length;
      button.textContent = view === "sample" ? VIEW_TITLES[view] : `${VIEW_TITLES[view]} (${count})`;
      Object.assign(button, { disabled: !count, ariaPressed: view === position.view });
    }
    this.renderThumbnails();
    const explained = JSON.stringify(this.getExplained());
    if (explained !== this.lastExplained && explained !== JSON.stringify(this.data.explained)) this.send();
    this.lastExplained = explained;
  }

  renderThumbnails() {
    const list = this.select(".all");
    list.hidden = this.select(".views").hidden = this.position.showsWhy;
    this.buttons = new Map(this.items.map((item) => [getId(item), this.getButton(item)]));
    const buttons = [...this.buttons.values()];
    if (buttons.length !== list.children.length || buttons.some((button, index) => button !== list.children[index])) {
      list.replaceChildren(...buttons);
    }
    const { offsetTop, offsetHeight } = this.buttons.get(this.position.currentId);
    list.scrollTop = Math.min(Math.max(list.scrollTop, offsetTop + offsetHeight + 3 - list.clientHeight), offsetTop - 3);
  }
}

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector("section");
  if (!galleries.has(root)) galleries.set(root, new Gallery(root));
  galleries.get(root).update(data, setTriggerValue);
}
