local lu = require("luaunit")
local text = require("ranklab.base.text")

function test_printable_keeps_ordinary_text()
  lu.assertEquals(text.printable("café 世界 🙂\n\tnext"), "café 世界 🙂\n\tnext")
end

function test_printable_shows_controls_and_broken_characters()
  lu.assertEquals(text.printable("\0\27[2J\r\127"), [[\x00\x1B[2J\x0D\x7F]])
  lu.assertEquals(text.printable("\u{9B}\u{202E}\u{FFFF}"), [[\xC2\x9B\xE2\x80\xAE\xEF\xBF\xBF]])
  lu.assertEquals(text.printable("\xFFé\x80\xC3"), [[\xFFé\x80\xC3]])
  lu.assertEquals(text.printable("\xC0\x80\xED\xA0\x80"), [[\xC0\x80\xED\xA0\x80]])
end

function test_any_bytes_become_utf8()
  math.randomseed(1)
  for _ = 1, 2000 do
    local bytes = ("."):rep(12):gsub(".", function()
      return string.char(math.random(0, 255))
    end)
    lu.assertNotNil(utf8.len(text.printable(bytes)))
    lu.assertNotNil(utf8.len(text.valid_utf8(bytes)))
    lu.assertNil(text.printable(bytes):find("[\0-\8\11-\31\127]"))
  end
end

function test_nearest_finds_the_name_that_was_meant()
  local names = { "timeout", "time_limit", "workers", "seed", "backend" }
  lu.assertEquals(text.nearest("timeuot", names), "timeout")
  lu.assertEquals(text.nearest("timeLimit", names), "time_limit")
  lu.assertEquals(text.nearest("number_of_workers", names), "workers")
  lu.assertNil((text.nearest("seed", {})))
end

function test_ranges_fold_runs()
  lu.assertEquals(text.ranges({}), "")
  lu.assertEquals(text.ranges({ 0, 3, 4, 5, 7, 8 }), "0, 3-5, 7, 8")
end
