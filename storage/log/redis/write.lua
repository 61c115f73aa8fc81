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

-- The node's replication ID, the ID of its process, and whether it keeps the replication ID from before a promotion.
local function node()
    local info = call('INFO', 'server', 'replication')
    local promoted = not string.find(info, 'master_replid2:0+%s')
    return string.match(info, 'master_replid:(%x+)'), string.match(info, 'run_id:(%x+)'), promoted
end

-- A lease is "TOKEN REPLICATION-ID EXPIRY RUN-ID LENGTH", in milliseconds. The last two may be absent.
local function hold(name, token, length)
    local replication_id, run_id = node()
    call('HSET', leases, name, string.format('%s %s %d %s %d', token, replication_id, now_ms() + length, run_id, length))
end

-- A lease ends at a restart or a promotion, since the log may have been rewound. Both change the replication ID. So
-- does a first replica or a remote dump, but in the same process and with no earlier ID kept, and that loses nothing.
local function holder(name)
    local lease = call('HGET', leases, name) or ''
    local token, its_replication_id, expiry, its_run_id, length = string.match(lease, '(%S+) (%S+) (%d+) ?(%S*) ?(%d*)')
    local replication_id, run_id, promoted = node()
    if its_replication_id == replication_id or (its_run_id == run_id and not promoted) then
        return token, tonumber(expiry), tonumber(length) or lease_ms
    end
    call('HDEL', leases, name) -- for good, since Redis forgets a promotion when it has long had no replica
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
    local other, expiry, length = holder(name)
    -- The clock has gone back. A holder that is alive renews the lease, and otherwise it runs out as usual.
    if other and expiry > now_ms() + length then hold(name, other, length) end
    if other and expiry > now_ms() then return 'conflict another process holds the ' .. name .. ' lease' end
    hold(name, token, lease_ms)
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
        hold(name, token, lease_ms)
    end
    reply = operations[operation](ARGV[FIRST], ARGV[FIRST + 1], ARGV[FIRST + 2], ARGV[FIRST + 3]) or 'ok'
    if string.sub(reply, 1, 2) ~= 'ok' then return reply end
end
-- A retry writes this too, which gives its connection's WAIT something to wait for.
call('SET', receipt, ARGV[2] .. ' ' .. reply, 'EX', RECEIPT_SECONDS)
return reply
