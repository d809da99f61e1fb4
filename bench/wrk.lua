local prefix, keys, principals, updates, isGet
local parts, marks = {}, {}
-- wrk makes one request to check it, and does not send that.
local sent = -1

function init(args)
  local body = io.open(args[1], "rb"):read("*a")
  prefix, keys, principals, updates = args[2], tonumber(args[3]), tonumber(args[4]), args[5] == "true"
  isGet = body == ""
  for text, mark in body:gmatch("([^~^]*)([~^]?)") do
    table.insert(parts, text)
    table.insert(parts, "")
    if mark ~= "" then marks[#parts] = mark end
  end
end

-- With updates, every other record has the id that this principal's request before gave a new row.
local function fill(number)
  local own, before = tostring(number), tostring(number - principals)
  local isOld = math.floor(number / principals) % 2 == 1
  for at = 2, #parts, 2 do
    if marks[at] == "~" then
      parts[at] = updates and isOld and before or own
      isOld = not isOld
    elseif marks[at] then
      parts[at] = own
    end
  end
  return table.concat(parts)
end

function request()
  if isGet then return wrk.format("GET") end
  local number = principals + sent % keys
  sent = sent + 1
  return wrk.format("POST", nil, {
    ["Content-Type"] = "application/json",
    ["Idempotency-Key"] = string.format('"%s-%d"', prefix, number),
    ["X-Tenant"] = "tenant-" .. number % principals,
  }, fill(number))
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format('{"answered":%d,"failed":%d,"microseconds":%d,"p99":%d}',
    summary.requests, failed, summary.duration, latency:percentile(99)))
end
