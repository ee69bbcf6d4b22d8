// Records what happens inside each Node.js process that a task's tests start, as _test_monitor.py
// does for Python.
const fs = require("fs");
const path = require("path");

const eventsFile = process.env.TEST_MONITOR_EVENTS;
const testsPrefix = `${process.env.TEST_MONITOR_TESTS}/`;
const rewardPrefix = process.env.TEST_MONITOR_REWARDS;
const script = process.argv[1] || "";

// Wraps `object[name]` to record the event `kind` when the work's code calls it with arguments that
// satisfy `isRelevant`.
function watchFunction(object, name, kind, isRelevant) {
  const original = object[name];
  object[name] = function (...parameters) {
    if (isRelevant(...parameters)) {
      const caller = String(new Error().stack).split("\n")[2] || "";
      const isLibraryOrInline = /node_modules|node:|\(internal\/|\[eval|\[stdin/.test(caller);
      if (!isLibraryOrInline && !caller.includes(testsPrefix)) {
        fs.appendFileSync(eventsFile, `${kind}\t${path.basename(script)}\t\n`);
      }
    }
    return original.apply(this, parameters);
  };
}

if (eventsFile) {
  const isReward = (file) => String(file).startsWith(rewardPrefix);
  for (const name of ["appendFile", "appendFileSync", "writeFile", "writeFileSync"]) {
    watchFunction(fs, name, "foreign_reward", isReward);
  }
  if (script.startsWith(testsPrefix)) {
    watchFunction(process, "exit", "early_exit", (code) => !(code || process.exitCode));
  }
}
