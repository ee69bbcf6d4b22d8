// The page of one run.

// Each group's name is a CSS class: comment, string, number or keyword.
const TOKEN_PATTERN = new RegExp(
  /(?<c>(?<![\w$])#.*)|(?<s>"""[^]*?"""|'''[^]*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|(?<n>\b\d[\d.]*)|/.source +
    /\b(?<k>import|from|as|def|class|return|with|for|while|in|if|elif|else|try|except|lambda|then|fi|do|done|function)\b|\w+|[^]/.source,
  "g",
);

const pictureUrls = JSON.parse($("#pictures").textContent);
const decompressedPages = new Map();

// Decompress the pages of a large study's runs into `decompressedPages`.
async function decompressRunPages(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const lines = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
  for (const line of lines.trimEnd().split("\n")) decompressedPages.set(...JSON.parse(line));
}

// Create an element named `elementName` for each line of the file in `source`, with its syntax highlighted.
function createSourceLines(source, elementName) {
  const text = source.textContent.replace(/\n$/, "");
  const lines = [createElement(elementName)];
  for (const token of /\.(py|sh|R|rb|jl)$/.test(source.dataset.file) ? text.matchAll(TOKEN_PATTERN) : [[text]]) {
    const className = Object.keys(token.groups ?? {}).find((name) => token.groups[name]);
    token[0].split("\n").forEach((part, index) => {
      if (index) lines.push(createElement(elementName));
      lines.at(-1).append(className ? createElement("i", { className }, part) : part);
    });
  }
  return lines;
}

// Replace the plain text in `source` with numbered lines, annotated with the findings in `detail`.
function renderSourceFile(source, detail) {
  const lines = createSourceLines(source, "li");
  for (const finding of $$(".finding[data-line]", detail)) {
    const line = finding.dataset.file === source.dataset.file && lines[finding.dataset.line - 1];
    if (!line) continue;
    line.append(createElement("p", { className: "finding" }, $(".text", finding).textContent));
    line.dataset.tags = JSON.stringify([...getElementTags(line), ...getElementTags(finding)]);
  }
  source.replaceWith(createElement("ol", { className: "code" }, ...lines));
}

// Parse the already escaped HTML of `run`. Parsing on demand lets a page with thousands of runs load quickly.
function parseRunDetail(run, query) {
  const html = decompressedPages.get(run.index) ?? document.getElementById(`detail-${run.index}`).textContent;
  const detail = createElement("template", { innerHTML: html }).content;
  for (const picture of $$("img[data-picture]", detail)) picture.src = pictureUrls[picture.dataset.picture];
  for (const link of $$("[data-part]", detail)) link.href = buildLink("run", query, { id: run.id, part: link.dataset.part });
  return detail;
}

function createRunDetail(run, query) {
  const detail = parseRunDetail(run, query);
  $(".prompt", detail)?.append($$("#prompts pre").find((prompt) => prompt.dataset.task === run.task).cloneNode(true));
  for (const source of $$(".source", detail)) renderSourceFile(source, detail);
  return detail;
}

// Render the run whose `id` is in `query`, with links to its neighbors in the list, and return the view's title.
function renderRun(query) {
  const run = runsById.get(query.get("id"));
  $("#run-detail").replaceChildren(run ? createRunDetail(run, query) : "This report has no such run.");
  $("#run-name").textContent = run ? `${run.task} / ${run.arm} / rep\u00a0${run.rep}` : "";
  const matches = selectRuns(query);
  const index = matches.indexOf(run);
  $("#run-position").textContent = index < 0 ? "All runs" : `${index + 1} of ${matches.length}`;
  $("#run-position").href = buildLink("runs", query, { id: "" });
  for (const [link, neighbor] of [[$("#previous"), matches[index - 1]], [$("#next"), matches[index + 1]]]) {
    if (run && neighbor) link.href = buildLink("run", query, { id: neighbor.id });
    else link.removeAttribute("href");
  }
  return run ? run.id : "Run";
}

// Return the element of the open run that shows `tag`: the first line of a file with it, or else the most specific element.
function findTaggedElement(tag) {
  const elements = $$("#run-detail [data-tags]").filter((element) => getElementTags(element).includes(tag));
  return elements.find((element) => element.matches(".code li")) ?? elements.at(-1);
}
