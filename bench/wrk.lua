local body, prefix, keys
local sent = 0

function init(args)
  body = io.open(args[1], "rb"):read("*a")
  prefix, keys = args[2], tonumber(args[3])
end

function request()
  if body == "" then return wrk.format("GET") end
  sent = sent + 1
  local key = string.format('"%s-%d"', prefix, sent % keys)
  return wrk.format("POST", nil, { ["Content-Type"] = "application/json", ["Idempotency-Key"] = key }, body)
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format('{"answered":%d,"failed":%d,"microseconds":%d,"p99":%d}',
    summary.requests, failed, summary.duration, latency:percentile(99)))
end
