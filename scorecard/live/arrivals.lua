-- Makes wrk send a request at each time in a file, whether or not earlier ones have been answered.
-- It prints each answer: when it came, "ok" or why it was refused, and how long it took.

local ffi = require("ffi")
ffi.cdef("typedef struct { long s, ns; } timespec; int clock_gettime(int, timespec *);")
local CLOCK_MONOTONIC, NEVER = 1, 1e6
local time = ffi.new("timespec")
local start, next_arrival

local function now()
    ffi.C.clock_gettime(CLOCK_MONOTONIC, time)
    return tonumber(time.s) + tonumber(time.ns) / 1e9 - start
end

function init(args)
    start, next_arrival = tonumber(args[1]), io.lines(args[2])
end

function delay()
    local arrival = next_arrival and next_arrival()
    next_arrival = arrival and next_arrival
    return math.max(0, (tonumber(arrival or NEVER) - now()) * 1000)
end

function request()
    return wrk.format("GET", wrk.path, { ["x-sent"] = start and now() })
end

function response(status, headers)
    local outcome = status == 200 and "ok" or headers["x-fallback"] or status
    print("answer", now(), outcome, now() - (headers["x-sent"] or now()))
end
