-- Every write to a store. A script has no rollback, so each operation checks all it must before it changes anything.
-- The reply is words: "ok" and the result, "lost" and a lease's name, or "conflict" and a reason.

local meta, log, payloads, blobs, chunks, leases, staged_log, staged_payloads, receipt = unpack(KEYS)
local operation, number, fences, lease_ms = ARGV[1], tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])
local FIRST = 5 -- of the operation's own arguments
local RECEIPT_SECONDS = 3600
local call = redis.call

local function now_ms()
    local time = call('TIME')
    return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- This changes at every promotion and restart. A lease ends with it, since the log may have been rewound.
local function era()
    return string.match(call('INFO', 'replication'), 'master_replid:(%x+)')
end

local function holder(name)
    local token, its_era, expiry = string.match(call('HGET', leases, name) or '', '(%S+) (%S+) (%S+)')
    if its_era == era() then return token, tonumber(expiry) end
end

local function hold(name, token)
    call('HSET', leases, name, string.format('%s %s %d', token, era(), now_ms() + lease_ms))
end

-- A chunk's field is NAME/UPLOAD/INDEX, and `blobs` maps each NAME to UPLOAD/COUNT.
local function drop_unpublished_chunks(only_name)
    for _, field in ipairs(call('HKEYS', chunks)) do
        local name, upload = string.match(field, '(.*)/(%x+)/')
        if name == (only_name or name) and upload ~= string.match(call('HGET', blobs, name) or '', '%x+') then
            call('HDEL', chunks, field)
        end
    end
end

local operations = {}

function operations.touch() end

function operations.create(format)
    call('HSETNX', meta, 'format', format)
end

function operations.append(stamp, payload)
    local previous = call('XREVRANGE', log, '+', '-', 'COUNT', 1)[1]
    local offset = string.format('%d', call('HINCRBY', meta, 'offset', 1))
    call('HSET', payloads, offset, payload)
    return 'ok ' .. (previous and previous[1] or '0-0') .. ' ' .. call('XADD', log, offset .. '-' .. stamp, '', '')
end

-- Takes offsets and payloads in turn. An empty payload removes its entry.
function operations.rewrite()
    for i = FIRST, #ARGV, 2 do
        local offset, payload = ARGV[i], ARGV[i + 1]
        local entry = call('XRANGE', log, offset, offset)[1]
        if entry and payload == '' then
            call('XDEL', log, entry[1])
            call('HDEL', payloads, offset)
        elseif entry then
            call('HSET', payloads, offset, payload)
        end
    end
end

-- Takes positions and payloads in turn.
function operations.stage()
    for i = FIRST, #ARGV, 2 do
        call('XADD', staged_log, ARGV[i], '', '')
        call('HSET', staged_payloads, string.match(ARGV[i], '%d+'), ARGV[i + 1])
    end
end

function operations.adopt()
    if call('HEXISTS', meta, 'offset') == 1 then return 'conflict the store is not empty' end
    local last = call('XREVRANGE', staged_log, '+', '-', 'COUNT', 1)[1]
    if last then
        call('RENAME', staged_payloads, payloads)
        call('RENAME', staged_log, log)
        call('HSET', meta, 'offset', string.match(last[1], '%d+'))
    end
end

function operations.sweep()
    call('UNLINK', staged_log, staged_payloads)
    drop_unpublished_chunks()
end

function operations.upload(name, upload, index, chunk)
    call('HSET', chunks, table.concat({ name, upload, index }, '/'), chunk)
end

-- Uploads the last chunk too, so that a small blob takes one step.
function operations.publish(name, upload, index, chunk)
    for earlier = 0, index - 1 do
        if call('HEXISTS', chunks, table.concat({ name, upload, earlier }, '/')) == 0 then
            return 'conflict the upload of ' .. name .. ' was interrupted'
        end
    end
    operations.upload(name, upload, index, chunk)
    call('HSET', blobs, name, upload .. '/' .. (index + 1))
    drop_unpublished_chunks(name)
end

function operations.delete(name)
    call('HDEL', blobs, name)
    drop_unpublished_chunks(name)
end

function operations.acquire(name, token)
    local other, expiry = holder(name)
    if other and expiry > now_ms() then return 'conflict another process holds the ' .. name .. ' lease' end
    hold(name, token)
end

function operations.release(name, token)
    if holder(name) == token then call('HDEL', leases, name) end
end

-- A writer numbers its writes, and its receipt holds the latest number and reply. So a retry gets the first reply,
-- and a copy that was held up in the network does nothing.
local latest, reply = string.match(call('GET', receipt) or '0 ', '(%d+) (.*)')
if number < tonumber(latest) then return 'conflict a later write has come first' end
if number > tonumber(latest) then
    for name, token in string.gmatch(fences, '(%S+) (%S+)') do
        if holder(name) ~= token then return 'lost ' .. name end
        hold(name, token)
    end
    reply = operations[operation](ARGV[FIRST], ARGV[FIRST + 1], ARGV[FIRST + 2], ARGV[FIRST + 3]) or 'ok'
    if string.sub(reply, 1, 2) ~= 'ok' then return reply end
end
-- A retry writes this too, which gives its connection's WAIT something to wait for.
call('SET', receipt, ARGV[2] .. ' ' .. reply, 'EX', RECEIPT_SECONDS)
return reply
