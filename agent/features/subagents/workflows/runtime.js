// What a workflow's script sees. The script never gets hold of this object, so it reaches Reins only by its globals.
(() => {
  "use strict";
  const { parse, stringify } = JSON;
  const AsyncFunction = (async () => {}).constructor;
  const MOST_AGENTS = 1000, MOST_NOTES = 10000, LONGEST_NOTE = 2000;
  // A resumed run replays its agents' answers, which fit only if the script does the same again.
  const UNREPEATABLE = /(?<![\w$.])(?:Date\s*\.\s*now|Math\s*\.\s*random|new\s+Date\s*\(\s*\)|import\s*\()/g;
  const HEAD = /^((?:\s|\/\/.*\n|\/\*(?:[^*]|\*(?!\/))*\*\/)*)export\s+const\s+meta\s*=\s*(?=\{)/;
  const GLOBALS = ["agent", "parallel", "pipeline", "phase", "log", "args", "budget", "workflow"];

  const waiting = new Map(), outbox = [];
  let requests = 0, agents = 0, notes = 0, total = null, spent = 0, currentPhase = "";

  const refuse = (what) => () => {
    throw new Error(`${what} is not available: a workflow must do the same when it is resumed. Pass it in args.`);
  };
  const RealDate = Date;
  RealDate.now = refuse("Date.now()");
  Math.random = refuse("Math.random()");
  globalThis.Date = RealDate.prototype.constructor = new Proxy(RealDate, {
    apply: refuse("Date()"),
    construct: (target, given, kind) => Reflect.construct(target, given.length ? given : refuse("new Date()")(), kind),
  });
  for (const name of ["Atomics", "SharedArrayBuffer", "performance", "WeakRef", "FinalizationRegistry"]) {
    delete globalThis[name];
  }

  const post = (message) => outbox.push(stringify(message));
  const request = (message) =>
    new Promise((resolve, reject) => {
      post({ ...message, id: requests });
      waiting.set(requests++, { resolve, reject });
    });
  const shown = (value) => (typeof value === "object" && !(value instanceof Error) ? stringify(value) : String(value));
  const note = (type, text) => notes++ < MOST_NOTES && post({ type, text: text.slice(0, LONGEST_NOTE) });
  const log = (...values) => void note("log", values.map(shown).join(" "));
  globalThis.console = { log, info: log, warn: log, error: log };

  function phase(title) {
    note("phase", (currentPhase = String(title)));
  }

  async function agent(prompt, options) {
    if (typeof prompt !== "string" || !prompt.trim()) throw new TypeError("agent() needs a prompt.");
    if (total !== null && spent >= total) throw new Error("The budget is used up.");
    if (++agents > MOST_AGENTS) throw new RangeError(`A run may start ${MOST_AGENTS} agents at most.`);
    return request({ type: "agent", prompt, options: { phase: currentPhase, ...options } });
  }

  async function orNull(work) {
    try {
      return await work();
    } catch (error) {
      log("A step gave null, because it threw:", error);
      return null;
    }
  }

  async function parallel(thunks) {
    const all = [...thunks];
    if (all.some((thunk) => typeof thunk !== "function")) {
      throw new TypeError("parallel() takes functions, such as () => agent(prompt), not their results.");
    }
    return Promise.all(all.map(orNull));
  }

  async function pipeline(items, ...stages) {
    if (stages.some((stage) => typeof stage !== "function")) throw new TypeError("Each stage must be a function.");
    const through = (item, index) => async () => {
      let value = item;
      for (const stage of stages) value = await stage(value, item, index);
      return value;
    };
    return parallel([...items].map(through));
  }

  const budget = Object.freeze({
    get total() { return total; },
    spent: () => spent,
    remaining: () => (total === null ? Infinity : Math.max(0, total - spent)),
  });

  function compile(script, metaBecomes) {
    if (!HEAD.test(script)) throw new SyntaxError("The script must begin with export const meta = {name, description}.");
    return new AsyncFunction(...GLOBALS, script.replace(HEAD, `$1"use strict";${metaBecomes}`));
  }

  async function inspect(script) {
    compile(script, "const meta = ");
    try {
      compile(script.replace(UNREPEATABLE, "@"), "const meta = "); // An @ is valid in text and comments, not in code.
    } catch {
      refuse("Each of Date.now(), Math.random(), new Date() and import()")();
    }
    return compile(script, "return ")().catch((error) => {
      throw new SyntaxError(`meta must be a plain literal: ${error}`);
    });
  }

  async function run(script, args, isNested) {
    async function workflow(name, innerArgs) {
      if (isNested) throw new Error("Workflows nest one level deep.");
      return run(await request({ type: "load", name: String(name) }), innerArgs, true);
    }
    await inspect(script);
    return compile(script, "const meta = ")(agent, parallel, pipeline, phase, log, args, budget, workflow);
  }

  const finish = (outcome) =>
    outcome
      .then((value) => post({ type: "done", value: value ?? null }))
      .catch((error) => post({ type: "failed", text: error === null ? "out of memory" : `${shown(error)}` }));

  // With a line from Reins, acts on it. Without, gives all that the script has asked for since.
  return (line) => {
    if (line === undefined) return `[${outbox.splice(0).join(",")}]`;
    const message = parse(line);
    if (message.type === "inspect") {
      finish(inspect(message.script));
    } else if (message.type === "run") {
      total = message.total;
      finish(run(message.script, message.args ?? undefined, false));
    } else {
      const { resolve, reject } = waiting.get(message.id);
      waiting.delete(message.id);
      spent = message.spent;
      message.error ? reject(new Error(message.error)) : resolve(message.value);
    }
  };
})();
