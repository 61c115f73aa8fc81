#!lua flags=no-writes
-- The positions and payloads, in turn, that follow an offset. Nil if a stamp is given and the entry there lacks it.

local log, payloads = unpack(KEYS)
local after, stamp, bytes_left = ARGV[1], ARGV[2], tonumber(ARGV[3])
local AT_ONCE, MOST = 64, 2048 -- entries; Redis serves nobody else meanwhile

if stamp ~= '' and #redis.call('XRANGE', log, after .. '-' .. stamp, after .. '-' .. stamp) == 0 then return false end

local page, start = {}, string.format('%d', after + 1)
repeat
    local entries = redis.call('XRANGE', log, start, '+', 'COUNT', AT_ONCE)
    for _, entry in ipairs(entries) do
        local payload = redis.call('HGET', payloads, string.match(entry[1], '%d+'))
        page[#page + 1] = entry[1]
        page[#page + 1] = payload
        bytes_left = bytes_left - #payload
        if bytes_left <= 0 then return page end
    end
    if #entries < AT_ONCE then return page end
    start = '(' .. entries[AT_ONCE][1]
until #page >= 2 * MOST
return page
