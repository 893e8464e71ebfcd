// The pages are drawn by the manager. This keeps them current, follows logs, and shows times in the reader's zone.

const REFRESH_MS = 1000;
/** How many characters of a log stay on the page. */
const LOG_CHARS = 1_000_000;
const GAP = "[Earlier lines are left out here. Earlier, the search and Download have them all.]\n";
const COLOUR_CODE = new RegExp(`${String.fromCharCode(27)}\\[[0-9;]*[A-Za-z]`, "g");

const today = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const anyDay = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

/** @param {Document} page */
function localize(page) {
  for (const time of page.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    if (Number.isNaN(date.getTime())) continue;
    time.title = time.textContent ?? "";
    time.textContent = (date.toDateString() === new Date().toDateString() ? today : anyDay).format(date);
  }
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? `${node.nodeName}#${node.id}` : node.nodeName);

/**
 * Makes `old` look like `fresh` in place, so that focus, scrolling and half-typed text survive.
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

  const later = new Set([...old.children].filter((child) => child.id).map(keyOf));
  const wanted = new Set([...fresh.childNodes].map(keyOf));
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const key = keyOf(child);
    // Skip what has gone, and whatever stands before the old node with this id.
    while (next && keyOf(next) !== key && (later.has(key) || !wanted.has(keyOf(next)))) {
      const gone = next;
      next = gone.nextSibling;
      later.delete(keyOf(gone));
      gone.remove();
    }
    if (next && keyOf(next) === key) {
      morph(next, child);
      next = next.nextSibling;
    } else {
      old.insertBefore(child, next);
    }
  }
  while (next?.nextSibling) next.nextSibling.remove();
  next?.remove();
}

/** @type {WeakMap<Element, TextDecoder>} */
const decoders = new WeakMap();
/** @type {WeakSet<Element>} */
const full = new WeakSet();

/**
 * Appends what a log has gained. It asks anew each time, since a held connection per log would use up the browser's.
 * Says whether more is waiting for a reader who has scrolled up, because there is no room without moving the text.
 * @param {HTMLElement} log
 */
async function follow(log) {
  const isAtEnd = () => log.scrollHeight - log.scrollTop - log.clientHeight < 8;
  if (full.has(log) && !isAtEnd()) return true;
  full.delete(log);
  const response = await fetch(`${log.dataset.source}&offset=${log.dataset.offset}`);
  if (!response.ok || !response.headers.get("Content-Type")?.startsWith("text/plain")) throw new Error("no log");
  const bytes = await response.arrayBuffer();
  if (bytes.byteLength === 0) return false;
  const [wasAtEnd, shown] = [isAtEnd(), log.textContent ?? ""];
  const fits = shown.length + bytes.byteLength <= 2 * LOG_CHARS;
  if (!fits && !wasAtEnd) return full.add(log).has(log);
  const decoder = decoders.get(log) ?? new TextDecoder();
  decoders.set(log, decoder);
  log.dataset.offset = String(Number(log.dataset.offset) + bytes.byteLength);
  const more = decoder.decode(bytes, { stream: true }).replace(COLOUR_CODE, "").replace(/\r\n?/g, "\n");
  if (fits || shown.length + more.length <= LOG_CHARS) log.append(more);
  else log.textContent = GAP + (shown + more).slice(-LOG_CHARS);
  if (wasAtEnd) log.scrollTop = log.scrollHeight;
  return false;
}

/** Says what keeps the logs from being current, if anything does. */
async function followLogs() {
  /** @type {NodeListOf<HTMLElement>} */
  const logs = document.querySelectorAll(".log[data-source]");
  const waiting = await Promise.all([...logs].map(follow));
  return waiting.includes(true) ? "The log goes on; scroll to its end to follow it" : "";
}

/** @type {WeakSet<Element>} */
const scrolledByHand = new WeakSet();

/** Keeps the running or failed stage of a wide graph in sight, until the reader takes over. */
function trackGraph() {
  const graph = document.querySelector(".dag");
  const card = graph?.querySelector(".failed, .running")?.getBoundingClientRect();
  if (!graph || !card || scrolledByHand.has(graph)) return;
  const view = graph.getBoundingClientRect();
  if (card.right > view.right || card.left < view.left) graph.scrollLeft += card.left - view.left - view.width / 2;
}

async function refresh() {
  const response = await fetch(location.href, {
    headers: { Accept: "text/html" },
    signal: AbortSignal.timeout(20_000),
  });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  // A proxy has pages of its own for a manager that is away, with any status.
  const isOurs = fresh.querySelector("meta[name=application-name][content=Stokehold]");
  if (response.status >= 500 || !isOurs) throw new Error(response.statusText);
  if (!response.ok) return location.reload();
  localize(fresh);
  document.title = fresh.title;
  morph(document.body, fresh.body);
  trackGraph();
}

/** @param {string} text */
function showConnection(text) {
  const status = document.getElementById("offline");
  if (status && status.textContent !== text) status.textContent = text;
}

async function keepCurrent() {
  const unreachable = () => "Cannot reach the manager; still trying";
  let behind = await followLogs().catch(unreachable);
  let took = 0;
  while (behind || "live" in document.body.dataset) {
    // A page that is costly to draw is asked for less often.
    await new Promise((resolve) => setTimeout(resolve, Math.min(Math.max(REFRESH_MS, 5 * took), 10 * REFRESH_MS)));
    if (document.hidden) continue;
    if (getSelection()?.isCollapsed === false) {
      showConnection("Updates are paused while text is selected");
      continue;
    }
    const started = performance.now();
    behind = await refresh().then(followLogs).catch(unreachable);
    showConnection(behind);
    took = performance.now() - started;
  }
}

/** The link that `stoke local` prints has its ticket after the `#`, where no log or proxy sees it. */
function redeemTicket() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (!ticket) return;
  history.replaceState(null, "", location.pathname + location.search);
  const form = document.forms.namedItem("sign-in");
  const field = form?.elements.namedItem("token");
  if (!form || !(field instanceof HTMLInputElement)) return;
  Object.assign(field, { type: "hidden", name: "ticket", value: ticket });
  form.submit();
}

document.addEventListener("keydown", (event) => {
  /** @type {HTMLInputElement | null} */
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    search.select();
    search.focus();
  }
});

for (const type of ["wheel", "pointerdown", "keydown"]) {
  document.addEventListener(type, ({ target }) => {
    const graph = target instanceof Element && target.closest(".dag");
    if (graph) scrolledByHand.add(graph);
  });
}

// After Back, a browser shows what was typed before leaving, which is not what the rows were found by.
addEventListener("pageshow", ({ persisted }) => {
  for (const form of document.forms) if (persisted && form.method === "get") form.reset();
});

redeemTicket();
localize(document);
trackGraph();
keepCurrent();
