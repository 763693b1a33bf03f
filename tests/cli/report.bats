load ../lib/catalog

# du counts a directory's own size as apparent only before coreutils 9.2.
apparent_options() {
  mkdir -p probe
  (($(du -sb probe | cut -f 1) == 0)) || echo -b --apparent-size -bh
}

@test "du agrees with GNU du on a random tree, in every unit and at every depth" {
  manage
  python3 "$REPO/tests/lib/random_find.py" "$FS" 2 0
  # Which of its names a file counts under depends on the order of the walk, but no total does.
  while read -r -d '' directory; do
    like_du -s "$directory"
  done < <(find "$FS" -maxdepth 2 -type d -print0)
  like_du -s --inodes "$FS"
  find fs ! -type d -links +1 -delete
  millrace scan -q
  for options in '' -a -s -d1 '-a -d2' -h -ah -m -B512 '-c -B1M' --inodes '-a -0' $(apparent_options); do
    read -ra options <<<"$options"
    millrace du "${options[@]}" fs/ | tr '\0' '\n' | sort >ours
    du "${options[@]}" fs/ | tr '\0' '\n' | sort | diff -a - ours
  done
}

@test "du counts nothing twice, under several names or several paths" {
  manage
  mkdir -p fs/a/b fs/c
  make_files fs/a/b 3 20K
  make_files fs/c 1 8K
  ln fs/a/b/f00000 fs/c/link
  millrace scan -q
  like_du -sc fs/a fs/c
  like_du -sc fs/c fs/a
  like_du -c fs/a/b fs/c/f00000 fs
  like_du -sc fs/a/b fs
  like_du -c fs/a fs/a/b fs/a
  equal "$(millrace du -s)" "$(du -s "$FS")"
  run -1 millrace du -s fs fs/missing
  has "$output" "fs/missing: it is not in the catalog"
}

@test "du -h rounds as GNU's tools do" {
  manage
  sizes=(0 1023 1024 1025 10137 10138 10240 10241 1047552 1047553 1048576 1048577 1099511627777)
  for size in "${sizes[@]}"; do
    truncate -s "$size" "fs/$size"
  done
  millrace scan -q
  cd fs
  like_du -h --apparent-size "${sizes[@]}"
}

@test "a name never becomes a formula in CSV" {
  manage
  cd fs
  names=('=1+1' +1 -1 @SUM $'\t=1' ' =1' "'a" 'a;=1')
  touch -- "${names[@]}"
  millrace scan -q
  run -0 millrace du --csv -- "${names[@]}"
  equal "$output" "path,entries,bytes,disk_bytes
$(printf "\"'%s\",1,0,0\n" "${names[@]:0:7}")
\"a;=1\",1,0,0"
}

# rows ARGUMENT...: a report's CSV, less its heading and the space on disk, on one line.
rows() { millrace report --csv "$@" | tail -n +2 | cut -d, -f1-3 | grep -v ',0,0$' | paste -sd ';'; }

@test "report sums by owner as find does, for the whole tree and for a part" {
  manage
  python3 "$REPO/tests/lib/random_find.py" "$FS" 3 0
  mkdir fs/part
  find fs -mindepth 1 -maxdepth 1 -name '[aB]*' -exec mv -t fs/part {} +
  millrace scan -q
  for path in fs fs/part; do
    for by in user:u group:g; do
      find "$path" -printf "%i %${by#*:} %s %b\n" | sort -u |
        awk '{ n[$2]++; s[$2] += $3; b[$2] += 512 * $4 }
             END { for (k in n) printf "%s,%d,%.0f,%.0f\n", k, n[k], s[k], b[k] }' | sort >theirs
      millrace report --by "${by%:*}" --csv "$path" | tail -n +2 | cut -d, -f1-4 | sort | diff theirs -
    done
    equal "$(millrace du -s --inodes --user "$USER_ID" "$path" | cut -f 1)" \
      "$(find "$path" -user "$USER_ID" -printf '%i\n' | sort -u | wc -l)"
  done
  equal "$(rows --top users --limit 1)" "$(rows --by user | cut -d ';' -f 1)"
}

@test "report draws profiles of size and age" {
  manage
  mkdir fs/old
  truncate -s 0 fs/a
  truncate -s 1023 fs/b
  truncate -s 1024 fs/c
  truncate -s 16K fs/old/d
  truncate -s 8K fs/old/e
  touch -m -d '40 days ago' fs/old/d
  touch -m -d 1960-01-01 fs/old/e
  touch -a -d '3 days ago' fs/[abc] fs/old/*
  millrace scan -q
  equal "$(rows --by size)" 'empty,1,0;"under 1 KiB",1,1023;"1 to 16 KiB",2,9216;"16 to 256 KiB",1,16384'
  equal "$(rows --by age fs/old)" '"30 to 89 days",1,16384;"over 5 years",1,8192'
  equal "$(rows --by access)" '"1 to 6 days",5,26623'
  equal "$(rows --by state)" 'new,5,26623'
  equal "$(rows --by state --state dirty)" ''
  run -0 millrace report --by age
  [[ ${lines[4]} =~ ^30\ to\ 89\ days\ +1\ +16.0\ KiB\ +0\ B\ +#{30}$ ]]
  [[ ${lines[9]} =~ \ #{15}$ ]]
  equal "$(millrace report --json | jq -c '[keys, .types[0].type, .states[0].entries]')" \
    '[["scanned_at","states","types","users"],"file",5]'
}

@test "report ranks files and directories, and shows a linked file once" {
  manage
  mkdir fs/many fs/large
  make_files fs/many 5 100
  truncate -s 3M fs/large/a
  truncate -s 2M fs/b
  truncate -s 200 fs/large/c
  ln fs/large/a fs/large/z
  millrace scan -q
  top() { millrace report --json --top "$@" | jq -r "[.$1[] | .path[${#FS}:], .bytes] | join(\" \")"; }
  equal "$(top files --limit 3)" "/large/a 3145728 /b 2097152 /large/c 200"
  equal "$(top files fs/large)" "/large/a 3145728 /large/c 200"
  equal "$(top directories --limit 2)" "/large 6291656  2097152"
  equal "$(top directories --limit 1 --sort count)" "/many 500"
  equal "$(top directories fs/many)" "/many 500"
}

@test "report and du name what is wrong with their arguments" {
  run -2 millrace report
  has "$output" "run millrace init"
  manage
  run -1 millrace du
  has "$output" "run millrace scan"
  run -2 millrace report --by colour
  has "$output" "'colour' is not user, group"
  run -2 millrace report --top files --limit 10001
  run -2 millrace report --by user --top files
  run -2 millrace du -B 0
  run -2 millrace du --user no-such-user
  has "$(millrace du --help)" "Usage: millrace du"
}
