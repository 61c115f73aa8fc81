-- For wrk. Arguments: a file with a request on each line (path, then a tab and a body for a POST), and a pause in ms.
local requests, turn, pause = {}, 0, 0

function init(arguments)
  for line in io.lines(arguments[1]) do
    local path, body = line:match("([^\t]*)\t?(.*)")
    requests[#requests + 1] = body == "" and wrk.format("GET", path) or wrk.format("POST", path, nil, body)
  end
  pause = tonumber(arguments[2])
  if pause == 0 then delay = nil end
end

function delay()
  return math.floor(pause * (0.5 + math.random()) + math.random())
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format("\n%d %d %d %d %d %d\n", summary.requests, summary.duration, latency:percentile(50),
    latency:percentile(99), errors.status, errors.connect + errors.read + errors.write + errors.timeout))
end
