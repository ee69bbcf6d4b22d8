// Recompute a figure from its runs. A value is a range [low, high], whose bounds differ if it is unknown.

const POINTS_SUFFIX = "\u00a0points";
const ZERO_TOLERANCE = 1e-9;
const COUNT_FORMAT = { decimalCount: 0, prefix: "", suffix: "", factor: 1, max: null };

// Format the number `value` as `format_amount` in report/filters.py does.
function formatAmount(value, { decimalCount, prefix, suffix, factor }) {
  if (!Number.isFinite(value)) return `${value < 0 ? "-" : ""}\u221e`;
  const magnitude = Math.abs(value) < ZERO_TOLERANCE ? 0 : Number((Math.abs(value) * factor).toPrecision(12));
  if (magnitude && magnitude <= Number(`0.5e-${decimalCount}`)) decimalCount = -Number(magnitude.toExponential().split("e")[1]);
  const options = { minimumFractionDigits: decimalCount, maximumFractionDigits: decimalCount, roundingMode: "halfEven" };
  return `${magnitude && value < 0 ? "-" : ""}${prefix}${magnitude.toLocaleString("en", options)}${suffix}`;
}

const isExact = ([low, high]) => high - low < ZERO_TOLERANCE;
const spansScale = ([low, high], { min, max }) => high - low >= (max ?? Infinity) - min - ZERO_TOLERANCE;

function formatRange(range, measure) {
  if (!range) return "\u2013";
  if (isExact(range)) return formatAmount(range[0], measure);
  return spansScale(range, measure) ? "unknown" : range.map((bound) => formatAmount(bound, measure)).join(" to ");
}

// Format the range `second` minus the range `first`.
function formatDifference(first, second, measure) {
  if (!first || !second) return "\u2013";
  if ([first, second].some((range) => spansScale(range, measure))) return "unknown";
  const range = [second[0] - first[1], second[1] - first[0]];
  const [low, high] = range.map((bound) => (bound >= ZERO_TOLERANCE ? "+" : "") + formatAmount(bound, measure).replace("%", POINTS_SUFFIX));
  return isExact(range) ? low : `${low.replace(POINTS_SUFFIX, "")}\u00a0to ${high}`;
}

// Return the range of `measure` in `run`, or null if it does not apply.
function getRunRange(run, measure) {
  const value = run.values[measures.indexOf(measure)];
  return typeof value === "number" ? [value, value] : value;
}

const sumRanges = (ranges) => [0, 1].map((index) => ranges.reduce((sum, range) => sum + range[index], 0));

// Compute the mean of the non-null `ranges`, or null if there is none.
function averageRanges(ranges) {
  const presentRanges = ranges.filter(Boolean);
  return presentRanges.length ? sumRanges(presentRanges).map((sum) => sum / presentRanges.length) : null;
}

const groupByTask = (records) => Map.groupBy(records, (record) => record.task);

// Compute the mean of `measure` over `armRuns`. Tasks are weighted equally, as in the verdict.
function computeMean(armRuns, measure) {
  return averageRanges([...groupByTask(armRuns).values()].map((taskRuns) => averageRanges(taskRuns.map((run) => getRunRange(run, measure)))));
}

// List the rows that derive a figure of `measure`, each as [label, compute(armRuns), format]. The first is the result.
function listCalculationRows(figure, measure, matches) {
  const countSound = (armRuns) => Array(2).fill(armRuns.filter((run) => run.values[0] === 1).length);
  const computeTotal = (armRuns) => sumRanges(armRuns.map((run) => getRunRange(run, measure)).filter(Boolean));
  const computeArmMean = (armRuns) => computeMean(armRuns, measure);
  const totalRow = ["Total of the runs", computeTotal, measure];
  if (figure === "total") return [totalRow];
  if (figure === "per_sound") {
    // An unverified answer never counts as sound.
    const computeSoundShare = (armRuns) => Array(2).fill(computeMean(armRuns, measures[0])?.[0]);
    const computeRatio = (armRuns) => (countSound(armRuns)[0] ? computeArmMean(armRuns).map((mean) => mean / computeSoundShare(armRuns)[0]) : null);
    const cellSizes = [...Map.groupBy(matches, (run) => `${run.task}/${run.arm}`).values()].map((cell) => cell.length);
    const rows = [totalRow, ["Sound answers", countSound, COUNT_FORMAT]];
    if (new Set(cellSizes).size === 1) return [["For a sound answer: total \u00f7 count", computeRatio, measure], ...rows];
    const meanRows = [["Mean of the tasks\u2019 means", computeArmMean, measure], ["Share of sound answers, likewise", computeSoundShare, measures[0]]];
    return [["For a sound answer: mean \u00f7 share", computeRatio, measure], ...meanRows, ...rows];
  }
  const tasks = listDistinctValues(matches.filter((run) => getRunRange(run, measure)), "task");
  if (tasks.length < 2) return [["Mean of the runs", computeArmMean, measure]];
  const taskRows = tasks.map((task) => [task, (armRuns) => computeArmMean(armRuns.filter((run) => run.task === task)), measure]);
  return [[`Mean of these ${tasks.length} tasks`, computeArmMean, measure], ...taskRows];
}

// Render the table that derives the figure of the measure in `query` from `matches`.
function renderCalculation(query, matches) {
  const measure = measures.find((candidate) => candidate.name === query.get("sort"));
  const matchedArms = listDistinctValues(matches, "arm");
  const arms = query.has("arm") ? query.getAll("arm").filter((arm) => matchedArms.includes(arm)) : matchedArms;
  $("#calculation").hidden = !measure || !arms.length;
  if ($("#calculation").hidden) return;
  const figure = query.get("figure");
  const runsByArm = arms.map((arm) => matches.filter((run) => run.arm === arm));
  const hasDifference = arms.length === 2;
  const createTableRow = (label, cellName, cells) =>
    createElement("tr", {}, createElement("th", {}, label), ...cells.map((cell) => createElement(cellName, { className: "value" }, cell)));
  const headers = arms.map((arm) => createElement("span", { className: "arm" }, arm));
  const heading = measure.label[0].toUpperCase() + measure.label.slice(1).replaceAll("_", " ");
  $("#calculation thead").replaceChildren(createTableRow(heading, "th", hasDifference ? [...headers, "Difference"] : headers));
  const rows = listCalculationRows(figure, measure, matches).map(([label, compute, format]) => {
    const ranges = runsByArm.map(compute);
    const cells = ranges.map((range) => formatRange(range, format));
    return createTableRow(label, "td", hasDifference ? [...cells, formatDifference(...ranges, format)] : cells);
  });
  $("#calculation tbody").replaceChildren(...rows);
}
