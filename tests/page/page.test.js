// Every test of the trace page, in one process, so that they share one browser. `.ci/page` runs this.
// Functions given to `evaluate` and `waitFor` run in the page.

import "./replay.test.js";
import "./sentences.test.js";
import "./layout.test.js";
import "./follow.test.js";
import "./controls.test.js";
import "./timeline.test.js";
