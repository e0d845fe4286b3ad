// The flow of docs/client-flow.md on one multiplexed connection. No command blocks, so a PUT never queues behind a waiter.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const COMMAND_TIMEOUT_MS = 1000;
const OUTAGE_RETRY_MS = 1000;
const LEASE_MS = 2500;
const RENEW_INTERVAL_MS = 500;
const WAIT_TIMEOUT_MS = 120_000;

function encodeScope({ scope = {}, user }) {
  const pairs = Object.entries(scope).flatMap(([name, value]) => ["SCOPE", name, value]);
  return user == null ? pairs : [...pairs, "USER", user];
}

const encodeTags = (tags = []) => tags.flatMap((tag) => ["TAG", tag]);

export class SemanticCache {
  #redis;
  #key;
  #embedText;
  #retryAt = 0;
  // The model calls of this process, by question and scope.
  #modelCalls = new Map();

  // `redis` is a node-redis client with RESP 3. `embedText` returns a Float32Array, or a promise of one.
  constructor(redis, key, embedText) {
    this.#redis = redis;
    this.#key = key;
    this.#embedText = embedText;
  }

  // Returns { text, layer }. If Redis or the embedder fails, the model still answers.
  async ask(question, callModel, options = {}) {
    const scope = encodeScope(options);
    let reply = await this.#tryCommand("GET", question, ...scope, "WITHINFO");
    if (reply?.status === "hit") return { text: reply.answer, layer: reply.layer };

    const vector = reply?.reason === "no-vector" ? await this.#encodeVector(question) : [];
    const callKey = JSON.stringify([question, scope]);
    if (reply) reply = await this.#fetch([question, ...vector, ...scope], callKey);
    if (reply?.status === "hit") {
      // This example does not refresh ahead, so it leaves that to another client.
      if (reply.refresh) await this.#tryCommand("RELEASE", reply.ticket);
      return { text: reply.answer, layer: reply.layer };
    }
    if (!reply?.ticket) return { text: await callModel(question), layer: "model" };

    const call = this.#generateAnswer(question, callModel, reply.ticket, [...vector, ...scope, ...encodeTags(options.tags)]);
    this.#modelCalls.set(callKey, call);
    try {
      return { text: await call, layer: "model" };
    } finally {
      this.#modelCalls.delete(callKey);
    }
  }

  // Returns the number of entries removed. It throws if Redis fails, as the caller must then repeat it.
  invalidate(options) {
    return this.#sendCommand("INVALIDATE", ...encodeTags(options.tags), ...encodeScope(options));
  }

  async #fetch(query, callKey) {
    const lease = ["LEASE", LEASE_MS, "HOLDER", randomUUID()];
    const deadline = performance.now() + WAIT_TIMEOUT_MS;
    for (let intervalMs = 10; ; intervalMs = Math.min(intervalMs * 2, 100)) {
      const reply = await this.#tryCommand("FETCH", ...query, ...lease, "NOWAIT");
      if (reply?.status !== "busy" || performance.now() > deadline) return reply;
      // A holder in this process saves the polling. Its answer is not used: the module decides who may see it.
      const call = this.#modelCalls.get(callKey)?.catch(() => {});
      await (call ? Promise.race([call, sleep(LEASE_MS, null, { ref: false })]) : sleep(intervalMs));
    }
  }

  async #generateAnswer(question, callModel, ticket, putOptions) {
    const renewal = setInterval(() => this.#tryCommand("RENEW", LEASE_MS, ticket), RENEW_INTERVAL_MS);
    try {
      const text = await callModel(question);
      if (typeof text !== "string") throw new TypeError(`callModel must return a string, not ${typeof text}`);
      await this.#tryCommand("PUT", question, text, ...putOptions, "TICKET", ticket);
      return text;
    } catch (error) {
      await this.#tryCommand("RELEASE", ticket);
      throw error;
    } finally {
      clearInterval(renewal);
    }
  }

  async #encodeVector(question) {
    try {
      const vector = await this.#embedText(question);
      return ["FP32", Buffer.from(vector.buffer, vector.byteOffset, vector.byteLength)];
    } catch (error) {
      console.warn(`going on without the embedder: ${error.message}`);
      return [];
    }
  }

  // Returns undefined after a fault. After a timeout it sends no lookup for OUTAGE_RETRY_MS.
  async #tryCommand(name, ...args) {
    if (name === "GET" && performance.now() < this.#retryAt) return undefined;
    try {
      return await this.#sendCommand(name, ...args);
    } catch (error) {
      console.warn(`going on without Redis: ${error.message}`);
      return undefined;
    }
  }

  // node-redis times out only a command that it has not yet sent.
  async #sendCommand(name, ...args) {
    const { promise: timeout, reject } = Promise.withResolvers();
    const timer = setTimeout(() => {
      this.#retryAt = performance.now() + OUTAGE_RETRY_MS;
      reject(new Error(`no reply to ${name} within ${COMMAND_TIMEOUT_MS} ms`));
    }, COMMAND_TIMEOUT_MS);
    try {
      const encoded = args.map((argument) => (Buffer.isBuffer(argument) ? argument : String(argument)));
      return await Promise.race([this.#redis.sendCommand([`SEMCACHE.${name}`, this.#key, ...encoded]), timeout]);
    } finally {
      clearTimeout(timer);
    }
  }
}
