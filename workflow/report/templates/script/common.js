"use strict";
// The URL fragment determines the view, so Back, reload and shared links all work:
//   #SECTION   #runs?LIST   #run?LIST&id=&part=   #code?task=&a=&b=
// where LIST is any of task=, arm=, tag= and paired= (each repeatable), rep=, sort=, figure=, down= and rows=.

const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
function createElement(name, properties, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children);
  return element;
}

const { measures, tags, runs } = JSON.parse($("#data").textContent);
const runsById = new Map(runs.map((run) => [run.id, run]));

// Return the view or section name in the URL fragment, and its query parameters.
function parseLocation() {
  const [name, query] = location.hash.slice(1).split(/\?(.*)/s);
  return { name, query: new URLSearchParams(query) };
}

// Build the fragment for `view` from `query`, without `part`. A falsy value in `changes` deletes its parameter.
function buildLink(view, query, changes) {
  const parameters = new URLSearchParams(query);
  parameters.delete("part");
  for (const [name, value] of Object.entries(changes)) {
    if (value) parameters.set(name, value);
    else parameters.delete(name);
  }
  return `#${view}?${parameters}`;
}

const listDistinctValues = (records, field) => [...new Set(records.map((record) => record[field]))];
const getElementTags = (element) => JSON.parse(element.dataset.tags ?? "[]");
const getSoundnessLabel = (run) => tags[run.tags[0]];
