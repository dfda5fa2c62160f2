// express-rate-limit on a free port. It prints its URL, and exits when its standard input closes.
const express = require("express");
const { rateLimit } = require("express-rate-limit");

const app = express();
app.use((request, response, next) => {
  response.set("x-amzn-errortype", "TooManyRequestsException"); // See run.py.
  next();
});
app.use(rateLimit({ windowMs: 2000, limit: 40, standardHeaders: "draft-8", legacyHeaders: false }));
app.use((request, response) => response.json({ ok: true }));

const server = app.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
process.stdin.on("end", () => process.exit()).resume();
