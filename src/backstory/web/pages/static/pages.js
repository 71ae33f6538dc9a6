// Links, forms and keys. Everything that is shown comes from Python.
const backstory = (() => {
  const one = (selector) => document.querySelector(selector);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const root = document.documentElement;
  let shown, told, sent, replacing, scrolled, opening, chord;

  function go(address, replace = false) {
    replacing = replace;
    root.classList.add("waiting");
    all("dialog[open]").forEach((dialog) => dialog.close());
    emitEvent("visit", address);
  }

  function drawn() {
    const page = one(".app")?.dataset;
    if (page && page.visit !== shown?.visit) arrive(page);
    const answer = one(".notices")?.dataset.number;
    if (answer !== told) {
      [told, sent] = [answer, undefined];
      root.classList.remove("waiting");
    }
    if (opening) openHit();
  }

  function arrive({ visit, address, title }) {
    const url = new URL(address, location.href);
    const stays = shown?.url.pathname === url.pathname &&
      shown.url.searchParams.get("start") === url.searchParams.get("start");
    if (url.href !== location.href) {
      history.replaceState({ scrollY }, "");
      history[replacing || !shown ? "replaceState" : "pushState"](null, "", url);
    }
    for (const input of all(".filters [type=search]:not(:focus)")) input.value = input.defaultValue;
    const target = one("[data-target]");
    if (scrolled !== undefined) scrollTo(0, scrolled);
    else if (target) target.scrollIntoView({ block: stays ? "nearest" : "center" });
    else if (!stays) scrollTo(0, 0);
    if (!stays) target?.focus({ preventScroll: true });
    target?.querySelector("textarea")?.focus({ preventScroll: true });
    [shown, scrolled, replacing] = [{ visit, url }, undefined, false];
    document.title = title;
    root.classList.remove("waiting");
  }

  // Enter that comes before the results waits for them.
  function openHit() {
    opening = one(".hits")?.dataset.typed !== one("#palette input").value;
    if (!opening) one(".hits a")?.click();
  }

  function step(rows, by) {
    const at = rows.indexOf(document.activeElement.closest("[data-row]"));
    const inView = rows.find((row) => row.getBoundingClientRect().top >= 0);
    const next = at < 0 ? inView : rows[at + by];
    next?.focus();
    return next;
  }

  function open(id) {
    one(id).showModal();
    one(`${id} input`)?.select();
  }

  const commands = {
    search: () => open("#palette"),
    help: () => open("#help"),
    theme() {
      const isDark = root.dataset.theme
        ? root.dataset.theme === "dark"
        : matchMedia("(prefers-color-scheme: dark)").matches;
      localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
    },
    unfold() {
      const folds = all(".page details.step");
      const wanted = folds.some((fold) => !fold.open);
      folds.forEach((fold) => (fold.open = wanted));
    },
    next: () => step(all(".page [data-row]"), 1),
    previous: () => step(all(".page [data-row]"), -1),
    forward: () => one(".page a[rel=next]")?.click(),
    back: () => one(".page a[rel=prev]")?.click(),
  };
  const keys = {
    "/": "search", "?": "help", t: "theme", e: "unfold",
    j: "next", k: "previous", "]": "forward", "[": "back",
  };

  addEventListener("keydown", (event) => {
    if (!shown) return;
    const { key, target } = event;
    const held = event.ctrlKey || event.metaKey;
    const after = chord;
    chord = undefined;
    if (held && key.toLowerCase() === "k") commands.search();
    else if (held || event.altKey || event.isComposing) return;
    else if (one("#palette").open) {
      const input = one("#palette input");
      if (key === "ArrowDown") step(all(".hits a"), 1);
      else if (key === "ArrowUp") target === input || step(all(".hits a"), -1) || input.focus();
      else if (key === "Enter" && target === input) openHit();
      else return void (key.length === 1 || key === "Backspace" ? input.focus() : 0);
    } else if (one("#help").open) return;
    else if (target.matches(".page :is(input, textarea, select)")) {
      if (key !== "Escape") return;
      target.blur();
    } else if (after) all("nav a[data-key]").find((link) => link.dataset.key === key)?.click();
    else if (key === "g") chord = true;
    else if (keys[key]) commands[keys[key]]();
    else return;
    event.preventDefault();
  });

  addEventListener("click", (event) => {
    const { target } = event;
    if (target.matches("dialog")) return target.close();
    commands[target.closest("[data-command]")?.dataset.command]?.();
    const link = target.closest("a[href^='/']:not([target])");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.getAttribute("href"));
  });

  addEventListener("submit", (event) => {
    event.preventDefault();
    const form = event.target;
    const fields = [...new FormData(form, event.submitter)];
    if (form.dataset.action) {
      if (form === sent || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
      sent = form;
      root.classList.add("waiting");
      emitEvent("act", form.dataset.action, Object.fromEntries(fields));
    } else {
      const query = new URLSearchParams(fields.filter(([, value]) => value)).toString();
      go(location.pathname + (query && `?${query}`), document.activeElement.type === "search");
    }
  });

  addEventListener("input", ({ target }) => {
    opening = false;
    if (target.closest("#palette")) emitEvent("typed", target.value);
    else if (target.matches("form.filters *")) target.form.requestSubmit();
  });

  addEventListener("popstate", ({ state }) => {
    scrolled = state?.scrollY;
    go(location.pathname + location.search);
  });

  // ECharts takes a string for HTML, and an element as it is.
  function tip(points) {
    const lines = [points].flat().map((point) => point.data?.tip);
    const textContent = lines.filter(Boolean).join("\n");
    return textContent && Object.assign(document.createElement("div"), { textContent });
  }

  history.scrollRestoration = "manual";
  if (localStorage.theme) root.dataset.theme = localStorage.theme;
  return { go, drawn, tip };
})();
