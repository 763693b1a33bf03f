load ../lib/lore

added() { lore index --json "$@" | jq -r '"\(.messages) \(.duplicates) \(.broken)"'; }

@test "an mbox is read once, and then only what is new, from whichever copy" {
  sample_list >list.mbox
  equal "$(added list.mbox)" "13 0 0"
  equal "$(counts)" "13 7"
  equal "$(added list.mbox)" "0 0 0"
  post c2 expert 50 'Re: Slow writes with quota' 'Try a larger grant.' c1 >>list.mbox
  equal "$(lore index --json list.mbox | jq -c '[.messages, .threads]')" "[1,1]"
  equal "$(label_of Slow .outcome)" answered
  equal "$(sed 's/^Subject: /X-Relay: other\n&/' list.mbox | gzip | added -)" "0 14 0"
  equal "$(counts)" "14 7"
}

@test "an mbox reads the same with CRLF, CR, a byte order mark, and headers in another case" {
  sample_list >clean
  lore -i clean.db index -l list clean
  sed 's/$/\r/; 1s/^/\xef\xbb\xbf/' clean >windows
  tr '\n' '\r' <clean >mac
  sed -E 's/^(From|Date|Subject|Message-ID|References): /\U\1:\t/; 1s/^/\n/' clean >loud
  for file in windows mac loud; do
    lore index -l list --index $file.db $file
    diff <(lore -i clean.db threads --json) <(lore threads -i $file.db --json)
  done
  iconv -t UTF-16 clean >wide
  run -1 lore index wide
  has "$output" "wide: it is saved as UTF-16"
}

pipermail_month() {
  cat <<'MAIL'
From admin at example.org  Wed Jan  1 10:00:00 2020
From: admin at example.org (Admin, Site)
Date: Wed, 1 Jan 2020 10:00:00 +0000
Subject: [fs-discuss] How to mount
	over two networks
Message-ID: <p1@example.org>

From what I read at 10:30, it needs a router.
-------------- next part --------------
An HTML attachment was scrubbed...

From fs-discuss at example.org  Wed Jan  1 12:00:00 2020
From: fs-discuss at example.org (=?utf-8?q?R=C3=A9seau_Expert?= via fs-discuss)
Date: Wed, 1 Jan 2020 12:00:00 +0000
Subject: [fs-discuss] [EXTERNAL] Re: How to mount over two networks
Message-ID: <p2@example.org>

You need a gateway.

From: Site Admin
Sent: Wednesday
Subject: How to mount

That worked for a colleague.

From admin at example.net  Wed Jan  1 13:00:00 2020
From: admin at example.net (Site Admin)
Subject: [fs-discuss] How to mount over two networks
Message-ID: <p3@example.org>
In-Reply-To: <p2@example.org>

That did the trick.

An embedded and charset-unspecified text was scrubbed...
Name: not available
MAIL
}

@test "pipermail's senders, tags, folded subjects, trailers and unmarked quotes are understood" {
  mkdir fs-discuss
  pipermail_month | gzip >fs-discuss/2020-January.txt.gz
  echo '<html></html>' >fs-discuss/index.html
  lore index fs-discuss
  equal "$(label_of '' '[.list, .subject, .messages, .outcome, .answered_by, .reply_seconds] | join("|")')" \
    "fs-discuss|How to mount over two networks|3|confirmed|Réseau Expert|7200"
  equal "$(lore show --json 1 | jq -c '[.posts[].text, .posts[2].date]')" \
    '["From what I read at 10:30, it needs a router.\n","You need a gateway.\n\n","That did the trick.\n\n",1577883600]'
}

@test "an archive's address is read month by month, and a month again only if it has changed" {
  mkdir fs-discuss
  pipermail_month | gzip >fs-discuss/2020-January.txt.gz
  sample_list >fs-discuss/2020-February.txt
  touch -d 2020-03-01 fs-discuss/*
  printf '<A href="%s">x</a>\n' 2020-{January.txt.gz,February.txt} ../private.txt "file://$T/private.txt" >fs-discuss/index.html
  serve
  equal "$(added "$URL/fs-discuss")" "16 0 0"
  equal "$(lore report --json | jq -r '.lists[].list')" fs-discuss
  lacks "$(<requests)" private
  post n1 admin 1 New Text >>fs-discuss/2020-February.txt
  echo '<a href="2020-April.txt.gz">' >>fs-discuss/index.html
  run -1 lore index "$URL/fs-discuss/"
  has "$output" "2020-April.txt.gz: the server answered with status 404"
  equal "$(jq -s 'map(select(.path | contains("January")).status)' -c requests) $(counts)" "[200,304] 17 9"
  run -1 lore index "$URL/"
  has "$output" "links to no .txt.gz"
}

@test "a Maildir and its subfolders give the messages and threads that notmuch finds" {
  /usr/bin/python3 "$REPO/tests/lib/lore_mail.py" mail 150 7
  mkdir -p mail/{tmp,.Sent/cur}
  mv mail/cur/1?.* mail/.Sent/cur
  printf '[database]\npath=%s\n' "$T/mail" >notmuch.conf
  export NOTMUCH_CONFIG=notmuch.conf
  notmuch new --quiet
  message draft admin 0 Draft 'Half written' >mail/tmp/draft
  lore index --no-subject-threading mail/.Sent
  lore index --no-subject-threading mail
  equal "$(lore threads --json | jq -c '[.threads[].messages] | sort')" "$(notmuch search --format=json '*' | jq -c 'map(.total) | sort')"
  equal "$(counts)" "$(notmuch count) $(notmuch count --output=threads)"
}

@test "an address in In-Reply-To joins nothing" {
  reply() { post "$1" expert 1 "Re: $1" Text | sed "s/^Subject/In-Reply-To: $2\n&/"; }
  for id in a b; do
    post $id admin 0 $id Text
    reply ${id}1 "<$id@example.org>; from <admin@example.org> on Monday"
    reply ${id}2 "Message from Admin <admin@example.org> of Monday <$id@example.org>"
  done | lore index --no-subject-threading -
  equal "$(counts)" "6 2"
}

@test "a subject joins messages within 30 days and one list, in whatever order they come" {
  post 1 admin 0 'Stale handle' One >part1
  post 2 expert $((30 * 24)) 'RE: stale  handle' Two >part2
  post 3 tester $((60 * 24 + 1)) 'Re: Stale handle' Three >part3
  { post 4 admin 0 '' Four && post 5 admin 1 '' Five; } >part4
  for week in {0..8}; do post "w$week" robot $((week * 168)) 'Weekly figures' Text; done >part5
  for file in part{5..1}; do lore index -l one "$file"; done
  equal "$(label_of '' .messages | sort | xargs)" "1 1 1 2 4 5"
  post 6 admin 1 'Re: Stale handle' Six | lore index -l two -
  equal "$(counts)" "15 7"
  lore index --no-subject-threading part1
  equal "$(counts)" "15 15"
}

@test "MIME parts and charsets are decoded, and attachments that are not text are left out" {
  {
    message m1 admin 0 '=?iso-8859-1?q?St=F6rung?=' '' | sed '/^$/d'
    printf 'Content-Type: multipart/mixed; boundary=X\n\n--X\nContent-Type: text/plain; charset=koi8-r\n'
    printf 'Content-Transfer-Encoding: base64\n\n%s\n' "$(echo Ошибка | iconv -f utf-8 -t koi8-r | base64)"
    printf -- '--X\nContent-Type: text/html\n\n<style>hidden</style><p>caf&#233; &lt;open&gt;</p>\n'
    printf -- '--X\nContent-Type: image/png\n\npixels\n--X--\n'
  } >one.eml
  message m2 admin 0 Undeclared 'na\xefve' >two.eml
  lore index one.eml two.eml
  equal "$(hits STÖRUNG) $(hits ошибка) $(hits café open) $(hits naïve)" "Störung Störung Störung Undeclared"
  equal "$(hits hidden)$(hits pixels)" ""
}

@test "a broken, huge or deeply nested message is counted and skipped, and its neighbours are kept" {
  separator='From nobody Wed Jan  1 00:00:00 2020'
  {
    post 1 admin 0 First Text
    printf '%s\n\x01\xff\0 rubbish\n\n%s\nSubject: nobody wrote it\n\n' "$separator" "$separator"
    post 2 admin 0 Huge Text && head -c 33M /dev/zero && echo
    post 3 admin 0 Deep '' | sed '/^$/d'
    seq 2000 | sed 's|.*|Content-Type: multipart/mixed; boundary=b&\n\n--b&|'
    post 4 admin 0 Wide '' | sed '/^$/d' && printf 'X-Filler: %0100d\n' {1..3000}
    post 5 admin 0 Last Text
  } >list
  run -0 lore index list
  has "$output" "list:9: a message is skipped"
  for reason in "no From header" "larger than 32 MiB" "nest more than 32 deep" "headers are larger than 256 KiB"; do
    has "$output" "$reason"
  done
  equal "$(lore report --json | jq -c '[.messages, .broken]')" "[2,5]"
}

@test "a flood of parts, headers or address groups is cut off, and the text before it is kept" {
  flood() {
    post "$1" admin 0 "$1" '' | sed '/^$/d'
    printf 'Content-Type: multipart/mixed; boundary=b\n\n--b\n\n\e[31mkept\n--b\nContent-Type: message/rfc822\n\n'
    cat
    printf '\n--b\n\nbeyond\n--b--\n'
  }
  {
    yes -- --b | head -n 50000 | flood parts
    yes 'X: y' | head -n 50000 | flood headers
    { printf 'To :' && yes ' group:' | head -n 400000; } | flood groups
    yes 'Cc: a@example.org' | head -n 5000 | flood copies
    { printf 'To:' && printf 'g:%.0s' {1..4000} && echo; } | flood allowed
  } >list
  lore index list
  equal "$(hits kept | sort | xargs); $(hits beyond)" "allowed copies groups headers parts; allowed"
}

@test "a source that cannot be read is named, the others are read, and a mended one is read whole" {
  sample_list | gzip >whole.gz
  head -c -60 whole.gz >list.gz
  echo 'just some notes' >notes
  mkdir empty
  post 1 admin 0 Good Text >good
  run -1 lore index missing notes empty list.gz good
  for reason in "missing: No such file" "notes: it is not mail" "empty holds no mbox" "list.gz: its compressed data is cut short"; do
    has "$output" "$reason"
  done
  equal "$(hits Good)" Good
  cp whole.gz list.gz
  lore index list.gz
  equal "$(counts) $(lore report --json | jq .broken)" "14 8 0"
}

@test "in a folder, an archive that cannot be read is named, and pages and attachments are not" {
  mkdir list
  sample_list >list/2020-January.txt
  sample_list | gzip | gzip >list/2020-February.txt.gz
  printf '\3757zXZ\0' >list/old.mbox.xz
  { echo 'the end of a message' && sample_list; } >list/2020q2.txt
  echo 'some words' | tee list/{000123.html,attachment-0001.txt} >list/README.txt
  run -1 lore index list
  has "$output" "2020-February.txt.gz: it is compressed twice"
  has "$output" "old.mbox.xz: it is compressed twice, or not by gzip; unpack it"
  has "$output" "2020q2.txt: it is not mail: line 1"
  equal "$(grep -c "$T/list/" <<<"$output") $(counts)" "3 13 7"
}

# deliver REPOSITORY NAME: a commit whose one file is standard input.
deliver() (
  export GIT_DIR=$1
  [[ -d $1 ]] || git init -q --bare
  git read-tree --empty
  git update-index --add --cacheinfo "100644,$(git hash-object -w --stdin),$2"
  # shellcheck disable=SC2046
  git update-ref HEAD "$(git commit-tree -m mail $(git for-each-ref --format='-p %(objectname)') "$(git write-tree)")"
)

@test "a public-inbox is read across its epochs, and a message that it takes back is removed" {
  mkdir -p inbox/git
  message 1 admin 0 Question Text | deliver inbox/git/0.git m
  message 2 seller 1 'Re: Question' 'You should buy watches' 1 | deliver inbox/git/1.git m
  lore index inbox
  equal "$(counts) $(hits watches) $(label_of '' '.list + " " + .outcome')" "2 1 Question inbox answered"
  message 2 seller 1 'Re: Question' 'You should buy watches' 1 | deliver inbox/git/1.git d
  equal "$(lore index --json inbox/git/1.git | jq -c '[.removed, .duplicates, .commits]')" "[1,0,0]"
  equal "$(counts) $(hits watches) $(label_of '' .outcome)" "1 1  no reply"
  message 3 admin 0 'First format' Text | deliver old ab/cdef
  equal "$(added old)" "1 0 0"
}

@test "a run that is killed keeps its full batches, in an index that can be searched meanwhile and has one writer" {
  sample_list >list
  lore index list
  mkfifo pipe
  millrace-lore index - <pipe 3>&- &
  SERVER=$!
  exec 5>pipe
  # A batch is full after 101 of these.
  for number in {1..110}; do post "k$number" admin 0 "Kept $number" '' && head -c 250000 /dev/zero | tr '\0' 0 && echo; done | tee rest >&5
  run -1 lore index list
  has "$output" "another millrace-lore is writing"
  equal "$(hits unmount)" "Client crash on unmount"
  kill -9 "$SERVER"
  wait "$SERVER" || SERVER=
  equal "$(counts)" "13 7"
  has "$(lore report 2>&1)" "an index run has not finished"
  equal "$(added rest) $(counts)" "9 101 0 123 117"
}

@test "the index is in the XDG state folder, a missing one is named, and a newer one is refused" {
  unset MILLRACE_HOME
  export XDG_STATE_HOME=$T/state
  run -1 lore search word
  has "$output" "there is no index at $T/state/millrace/lore.db"
  sample_list | lore index -
  /usr/bin/python3 -c 'import sqlite3; sqlite3.connect("state/millrace/lore.db").execute("PRAGMA user_version = 2")'
  cp state/millrace/lore.db before
  run -1 lore index - </dev/null
  has "$output" "a newer millrace wrote it"
  run -1 lore report
  cmp before state/millrace/lore.db
}

@test "the man page has every option, lore includes only base, and no other program links GMime" {
  page=$(groff -man -Tascii -P-cbu -rLL=500n -ww "$REPO/man/millrace-lore.1" 2>warnings)
  equal "$(<warnings)" ""
  for option in $(for command in '' index search show patch report threads label; do lore $command --help; done | grep -oE -- '--[a-z][a-z-]+'); do
    [[ $option == --help ]] || has "$page" "$option"
  done
  equal "$(grep -rhoP '^#include "\K\w+' "$REPO/src/lore" | sort -u | xargs)" "base lore"
  equal "$(cd "$REPO/src" && grep -rl '^#include "lore/' . | grep -vE '^./(lore/|cmd/lore)')" ""
  equal "$(cd "$MILLRACE_BUILD" && find . -maxdepth 1 -type f -executable -exec grep -l libgmime {} +)" ./millrace-lore
}

# The linker would take whichever it met first, and say nothing.
@test "no name is defined twice among the libraries of lore, the lab and millrace" {
  find "$MILLRACE_BUILD/src" -name 'libmillrace*.a' ! -name '*_plugin.a' -exec nm --defined-only {} + | sed -n 's/^[0-9a-f]* [BDRT] //p' >names
  grep -qx lore_open names
  equal "$(sort names | uniq -d | xargs)" ""
}
