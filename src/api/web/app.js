// Chooses the page by the address's fragment, and keeps it up to date.
import { get, leavePage, signIn, signOut } from "./calls.js";
import { card, el, name, patch, quiet } from "./dom.js";
import { jobs } from "./jobs.js";
import { nodes } from "./nodes.js";
import { overview } from "./overview.js";
import { policies } from "./policies.js";
import { queue } from "./queue.js";
import { space } from "./space.js";

const REFRESH_MS = 3000;
const LINK = "#sign-in=";
const PAGES = { overview, jobs, nodes, queue, space, policies };

const part = (selector) => document.querySelector(selector);
const title = (page) => page[0].toUpperCase() + page.slice(1);

let session = null;
let visit = 0;
let timer;

function showFrame(current) {
  const pages = session ? Object.keys(PAGES).filter((page) => page !== "policies" || session.is_privileged) : [];
  const tab = (page) => el("a", { href: `#${page}`, "aria-current": page === current && "page" }, title(page));
  const leave = () => signOut().finally(navigate);
  patch(part("nav"), pages.map(tab));
  patch(part(".session"), session ? [name(session.user), el("button", { onclick: leave }, "Sign out")] : []);
  document.title = session ? `${title(current)} · millrace` : "millrace";
}

function showFailure(error) {
  if (error.status === 401) {
    session = null;
    showFrame();
  }
  if (error.status < 500) {
    patch(part("main"), [card(error.status === 401 ? "Sign in" : "Nothing to show", el("p", {}, name(error.message)))]);
  }
  const cause = error.status ? error.message : "the manager does not answer";
  patch(part(".trouble"), error.status < 500 ? [] : [name(`This page is not up to date: ${cause}`)]);
}

async function refresh(own) {
  const [, wanted, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  const page = Object.hasOwn(PAGES, wanted) ? wanted : "overview";
  try {
    session ??= await get("session");
    if (own === visit) showFrame(page);
    const content = await PAGES[page](Object.fromEntries(new URLSearchParams(query)), session);
    if (own !== visit) return;
    patch(part("main"), content);
    patch(part(".trouble"), []);
  } catch (error) {
    if (own !== visit) return;
    showFailure(error);
  }
  part("main").removeAttribute("aria-busy");
  if (session || part(".trouble").firstChild) wait(own);
}

function wait(own) {
  timer = setTimeout(() => (document.hidden ? wait(own) : refresh(own)), REFRESH_MS);
}

async function navigate() {
  const own = ++visit;
  const hadFocus = part("main").contains(document.activeElement);
  clearTimeout(timer);
  leavePage();
  part("main").setAttribute("aria-busy", true);
  part("main").replaceChildren(quiet("Asking the manager…"));
  if (hadFocus) part("main").focus();
  if (location.hash.startsWith(LINK)) {
    const token = location.hash.slice(LINK.length);
    history.replaceState(null, "", "#overview");
    session = null;
    try {
      await signIn(token);
    } catch (error) {
      showFailure(error);
      part("main").removeAttribute("aria-busy");
      return;
    }
  }
  await refresh(own);
}

addEventListener("hashchange", navigate);
navigate();
