// Checks that run inside report.html, and call its script. Each returns a list of errors.
(() => {
  const WIDTH_TOLERANCE = 1.5;
  const describe = (element) => `<${element.localName}> ${element.textContent.trim().slice(0, 50)}`;
  const listVisible = (selector) => $$(selector).filter((element) => element.checkVisibility());

  // Follow `href` as a click does, and return the element that the page then points to.
  function visit(href) {
    // The browser rate-limits writes to the history, so only the page's own functions are called.
    const [name, query] = href.slice(1).split(/\?(.*)/s);
    const original = parseLocation;
    parseLocation = () => ({ name, query: new URLSearchParams(query) });
    try {
      return renderLocation();
    } finally {
      parseLocation = original;
    }
  }

  function auditOverviewLinks() {
    const errors = [];
    const counts = { figures: 0, counts: 0, lines: 0 };
    for (const link of $$("header a, #overview a:not(svg a)")) {
      const href = link.getAttribute("href");
      const text = link.textContent.trim();
      const target = visit(href);
      const check = (actual, expected) => actual === expected || errors.push(`${href}: expected ${expected}, got ${actual}`);
      if (href.startsWith("#run?") && href.includes("tag=")) {
        counts.lines++;
        check(target.matches(".shown"), true);
        check($("#run-position").textContent.split(" ")[0], "1");
        continue;
      }
      check(target.id, href.slice(1).split("?")[0]);
      if (target.id !== "runs") continue;
      const count = /^([\d,]+)( of \d+)?( other)?( runs?)?$/.exec(text)?.[1].replaceAll(",", "");
      if (href.includes("sort=")) {
        counts.figures++;
        check($("#calculation tbody tr > :last-child").textContent, text);
      } else if (count) {
        counts.counts++;
        check($("#run-count").textContent.split(" ")[0], count);
      } else check($("#run-rows").rows.length > 0, true);
    }
    return { errors, counts };
  }

  function auditRunLinks(runId) {
    const errors = [];
    visit(`#run?${new URLSearchParams({ id: runId })}`);
    for (const [href, text] of $$("#run-detail [data-part]").map((link) => [link.getAttribute("href"), link.textContent])) {
      const target = visit(href);
      const expectedLine = /, line (\d+)$/.exec(text)?.[1];
      const actualLine = target.matches(".code li") && String([...target.parentElement.children].indexOf(target) + 1);
      if (target.id === "run" || (expectedLine && actualLine !== expectedLine)) errors.push(`${href}: "${text}" lands on ${describe(target)}`);
    }
    return errors;
  }

  function auditLayout(href) {
    visit(href);
    for (const details of $$("main > .view:not([hidden]) details")) details.open = true;
    const errors = [];
    if (document.documentElement.scrollWidth > innerWidth) errors.push(`${href}: the page scrolls sideways`);
    for (const element of listVisible(".card:not(.scroll), td:not(.graph), th:not(.graph)")) {
      if (element.scrollWidth > element.clientWidth + WIDTH_TOLERANCE && element.clientWidth) errors.push(`${href}: overflow in ${describe(element)}`);
    }
    for (const name of listVisible(".arm")) {
      const range = new Range();
      range.selectNodeContents(name);
      if (name.textContent.length <= 12 && range.getClientRects().length > 1) errors.push(`${href}: broken name in ${describe(name)}`);
    }
    return errors;
  }

  function auditContrast(href) {
    visit(href);
    const context = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    // Compute the WCAG luminance of `colors` painted over each other.
    function computeLuminance(colors) {
      for (const color of colors) Object.assign(context, { fillStyle: color }).fillRect(0, 0, 1, 1);
      const channels = [...context.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255);
      const [red, green, blue] = channels.map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
      return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
    }
    const listBackgrounds = (element) => (element ? [...listBackgrounds(element.parentElement), getComputedStyle(element).backgroundColor] : []);
    const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
    return listVisible("body :not(svg *, option)").filter(hasText).flatMap((element) => {
      const luminances = [listBackgrounds(element), [getComputedStyle(element).color]].map(computeLuminance);
      const ratio = (Math.max(...luminances) + 0.05) / (Math.min(...luminances) + 0.05);
      return ratio < 4.5 ? [`contrast ${ratio.toFixed(2)} in ${describe(element)}`] : [];
    });
  }

  // List one link to each view, and to the pages of the runs with the most and the fewest faults.
  function listViews() {
    const sortedRuns = runs.toSorted((a, b) => b.faults.length - a.faults.length);
    const runViews = sortedRuns.length ? [sortedRuns[0], sortedRuns.at(-1)].map(({ id }) => `#run?${new URLSearchParams({ id })}`) : [];
    return ["#overview", "#runs?sort=cost_usd", "#code", ...runViews];
  }

  window.audit = { auditOverviewLinks, auditRunLinks, auditLayout, auditContrast, listViews };
})();
