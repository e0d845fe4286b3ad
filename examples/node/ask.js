// Uses semcache.js with node-redis: npm install && node ask.js
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "redis";
import { SemanticCache } from "./semcache.js";

// With no offline queue, a command fails at once while the client reconnects.
const redis = createClient({ url: process.env.SEMCACHE_URL, RESP: 3, disableOfflineQueue: true });
// Without a listener, a lost connection would end the process.
redis.on("error", (error) => console.warn(`Redis: ${error.message}`));
// `connect` retries until it succeeds, and the application must start without Redis too.
await Promise.race([redis.connect().catch(() => {}), sleep(3000, null, { ref: false })]);

// A placeholder for your embedder. Returns the count of each letter.
function embedText(text) {
  const counts = new Float32Array(26);
  for (const letter of text.toLowerCase().match(/[a-z]/g)) counts[letter.charCodeAt(0) - 97] += 1;
  return counts;
}

// A placeholder for your model.
async function callModel(question) {
  await sleep(100);
  return "Open Settings, then Security.";
}

const cache = new SemanticCache(redis, "support", embedText);
const options = { scope: { tenant: "acme" }, tags: ["passwords"] };
const questions = ["How do I reset my password?", "how do i reset my password", "How can I reset my password?"];

for (const question of questions) {
  const { layer, text } = await cache.ask(question, callModel, options);
  console.log(`${layer}: ${text}`);
}

const askTenTimes = (options) => Array.from({ length: 10 }, (_, index) => cache.ask(questions[index % 3], callModel, options));
for (const [label, overrides] of [["another tenant", { scope: { tenant: "globex" } }], ["one user", { user: "alice" }]]) {
  const answers = await Promise.all(askTenTimes({ ...options, ...overrides }));
  console.log(`model calls for 10 concurrent asks of ${label}: ${answers.filter(({ layer }) => layer === "model").length}`);
}

console.log(`invalidated: ${await cache.invalidate(options).catch(() => "failed")}`);
redis.destroy();
