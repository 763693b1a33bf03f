# shellcheck disable=SC2154 # bats sets $stderr.
load ../lib/catalog

awkward() {
  manage
  make_awkward_tree fs
  millrace scan -q
}

@test "find agrees with GNU find on random expressions over a random tree" {
  manage
  python3 "$REPO/tests/lib/random_find.py" "$FS" "${FIND_SEED:-1}" "${FIND_ROUNDS:-120}"
}

@test "find prints every directive as GNU find does, in another time zone too" {
  awkward
  touch -d '1960-01-02 03:04:05.25' fs/private
  touch -d '2300-01-01 00:00:00.5' fs/script
  chmod 7644 fs/nothing
  millrace scan -q
  format='%b %c %d %f %g %G %h %H %i %k %l %m %#m %05m %+3d %M %n %p %P %s %S %t %u %U %y %%'
  for part in @ + a A b B c d D F h H I j k l m M p r s S T U w W x X y Y z Z; do
    format+=" %T$part"
  done
  like_find "$FS" -printf "$format"' %C@ \a\b\f\r\t\v\\\101\0\n\cnot this'
  TZ=XYZ-5:30 like_find "$FS/" "$FS/sub//" -type f -printf "$format %a %A+\n"
  like_find "$FS/" "$FS/sub//" -maxdepth 1 -printf '%f|%h|%p|%P\n'
  diff <(find "$FS" -ls | tr -s ' ' | sort) <(millrace find -ls | tr -s ' ' | sort)
}

@test "find puts the edges of times where GNU find does" {
  manage
  for age in 30 90 150 86300 86500 172700 172900; do
    touch -d "@$((EPOCHSECONDS - age))" "fs/$age"
  done
  touch -d '2020-02-03 04:05:06.5 UTC' fs/dated
  millrace scan -q
  for count in 0 1 -1 +1 2 -2; do
    like_find "$FS" -mtime "$count" -printf '%p days\n' , -mmin "$count" -printf '%p minutes\n' , \
      -daystart -mtime "$count" -printf '%p since midnight\n'
  done
  for moment in 2020-02-03 '2020-02-03 04:05:06.5 UTC' 2020-02-03T04:05:06.4Z \
    '2020-02-03 05:06 +0100' @1580702706; do
    like_find "$FS" -newermt "$moment"
  done
  like_find "$FS" -regextype posix-extended -regex '.*/[0-9]{2,3}'
}

@test "find prints absolute paths, parents first or with -depth last, and stops at -quit" {
  manage
  mkdir -p fs/a/b fs/a-
  ln -s fs link
  millrace scan -q
  equal "$(millrace find | xargs)" "$FS $FS/a $FS/a/b $FS/a-"
  equal "$(cd fs/a && millrace find . ../a- -depth | xargs)" "$FS/a/b $FS/a $FS/a-"
  equal "$(millrace find link -name 'a*' -print -quit)" "$FS/a"
  equal "$(millrace find -name fs)" "$FS"
  equal "$(millrace find "$T/link/a/b")" "$T/link/a/b"
}

@test "find answers while the file system is away, and goes on after a path that it lacks" {
  awkward
  mv fs away
  run -1 --separate-stderr millrace find "$FS/missing" "$T" "$FS/first"
  equal "$output" "$FS/first"
  has "$stderr" "$FS/missing: it is not in the catalog"
  has "$stderr" "$T is outside the managed file system"
}

@test "find -state and %{state} show the HSM state" {
  awkward
  sql "UPDATE entries SET state = 1, archive_id = 3 WHERE size = 7 AND nlink = 2"
  equal "$(millrace find -state Archived -printf '%f %{state} %{archive};')" \
    "first archived 3;second archived 3;"
  echo more >>fs/first
  millrace scan -q
  equal "$(millrace find -state dirty,released -printf '%f;')" "first;second;"
  equal "$(millrace find -state archived)" ""
}

@test "find gives every name back exactly as JSON and as CSV, and escapes it for a terminal" {
  awkward
  touch fs/$'\e[2J' 'fs/a,b;=c'
  millrace scan -q
  millrace find --json >json
  millrace find -true --csv >csv
  millrace find -print0 | python3 -c '
import csv, json, re, sys
names = sys.stdin.buffer.read().decode(errors="surrogateescape").split("\0")[:-1]
raw = lambda text: re.sub("[\uef80-\uefff]", lambda c: chr(ord(c[0]) - 0xef00 + 0xdc00), text)
assert [raw(row["path"]) for row in json.load(open("json", encoding="utf-8"))["entries"]] == names
rows = csv.DictReader(open("csv", newline="", encoding="utf-8", errors="surrogateescape"))
assert [row["path"] for row in rows] == names and len(names) > 20'
  equal "$(millrace find fs/first --json | jq -c '.entries[] | [.type, .bytes, .links, .mode, .mtime]')" \
    "[\"file\",7,2,\"0644\",$(stat -c %Y fs/first)123]"
  run -0 script -qc "millrace find -name '*2J' -print -printf '%f\n'" /dev/null
  lacks "$output" $'\e[2J'
  has "$output" '\x1b[2J'
}

@test "find names what is wrong with an expression" {
  manage
  while IFS='|' read -r words complaint; do
    read -ra words <<<"$words"
    run -2 millrace find "${words[@]}"
    has "$output" "$complaint"
  done <<'CASES'
-nmae x|did you mean -name?
-name|-name needs a value
-name a b|'b' is out of place
-size 1T|'1T' is not a size
-size k|'k' is not a size
-links 99999999999999999999|is not N, +N or -N
-mtime nan|is not N, +N or -N
-type f,|'' is not f, d, l
-state gone|'gone' is not new, archived, dirty, released or lost
-perm 888|'888' is not a mode
-perm u+x,|is not a mode
-user no-such-user|there is no user 'no-such-user'
-newermt 2030-02-31|is not a time
-regex [|-regex: '['
-printf %D|there is no directive at '%D'
-printf %T|there is no directive
-printf %99999999999s|wider than
( -true|a '(' has no ')'
-true )|a ')' has no '('
-o -true|missing before '-o'
-true !|missing after '!'
-delete|pipe -print0 to xargs -0
--json -print0|do not go with
CASES
  mapfile -t deep < <(yes '(' | head -n 50000)
  run -2 millrace find "${deep[@]}"
  has "$output" "levels deep"
}
