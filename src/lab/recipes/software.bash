# The layers that hold software, each as the directory tree/, and the work areas that builds reuse.
# shellcheck disable=SC2046 # git's variables have no blanks in their names.
unset $(git rev-parse --local-env-vars 2>/dev/null)

make_work() { mkdir -m 700 git source; }

# Set-ID programs are for the nodes alone, so only an archive beside the tree has their modes.
disarm() {
  find tree -type f -perm /6000 -printf '%P\0' >listed
  if [[ -s listed ]]; then
    tar -cf tree.setid --owner=0 --group=0 -C tree --null -T - <listed
    find tree -type f -perm /6000 -exec chmod ug-s {} +
  fi
  rm listed
}

# make_tree DIR INTO
make_tree() {
  mkdir -p "tree$2"
  cp -dR --preserve=mode,timestamps,links --reflink=auto "$1/." "tree$2"
  disarm
}

# make_packages FILE...
make_packages() {
  mkdir -p tree/var/lib/millrace-lab/packages
  cp "$@" tree/var/lib/millrace-lab/packages
}

# make_commit REPOSITORY VERSION: fetches into the work area, and answers with the commit's id.
make_commit() {
  local version=$2 wanted=()
  exec 9>lock
  flock 9
  export GIT_DIR=$PWD/git GIT_TERMINAL_PROMPT=0
  git init -q --bare
  if [[ ! $2 =~ ^[0-9a-f]{40}$ ]] || ! git cat-file -e "$2" 2>/dev/null; then
    # A review server has a reference for every change, so only the one that is named is fetched.
    [[ $2 != refs/* && $2 != HEAD* ]] || wanted=("+${2%%[~^]*}:refs/named") version=refs/named${2#"${2%%[~^]*}"}
    git -c gc.auto=0 fetch -q --prune --update-shallow "$1" "${wanted[@]}" \
      '+refs/heads/*:refs/heads/*' '+refs/tags/*:refs/tags/*' ||
      git show-ref -q --verify "refs/tags/$2" || fail "cannot fetch $2 from $1"
  fi
  git rev-parse -q --verify "$version^{commit}" | tr -d '\n' >&3 || fail "$1 has no version $2"
}

# Applies a patch to git's index, also one that was saved with CRLF or a byte order mark.
apply() {
  local git=(git apply --cached --whitespace=nowarn)
  { ! grep -aq $'^+++ .*\r$' "$1" && "${git[@]}" "$1" 2>/dev/null; } ||
    { sed '1s/^\xEF\xBB\xBF//; s/\r$//' "$1" && echo; } | "${git[@]}" - ||
    "${git[@]}" "$1" 2>/dev/null || fail "$1 does not apply"
}

# can_follow TREE: whether the last build would notice all that differs there. Few notice a change
# in their own rules, and only those that record dependencies are sure to notice a header.
can_follow() {
  local others
  others=$(git diff-index --cached --name-only "$1" | grep -vE '\.(c|cc|cpp|cxx|S)$') || return 0
  ! grep -qE '(^|/)((GNU)?[Mm]akefile|configure)[^/]*$|\.(mk|m4|am)$' <<<"$others" &&
    grep -qE '\.(d|Plo|Po|o\.cmd|ninja_deps)$' < <(git ls-files --others)
}

# check_out GIT_DIR COMMIT PATCH...: writes only the files that differ from the last build's.
check_out() {
  local patch tree is_new=
  [[ -e .git/index ]] || is_new=yes
  git init -q
  echo "$1/objects" >.git/objects/info/alternates
  # For builds that take their version from `git describe`.
  git --git-dir="$1" for-each-ref --format='%(objectname) %(refname)' refs/tags >.git/packed-refs
  [[ ! -e $1/shallow ]] || cp "$1/shallow" .git
  echo '* -text -filter -ident' >.git/info/attributes
  rm -f .git/patched.lock
  export GIT_INDEX_FILE=$PWD/.git/patched
  git read-tree "$2"
  for patch in "${@:3}"; do apply "$patch"; done
  tree=$(git write-tree)
  unset GIT_INDEX_FILE
  touch ../unfinished
  if [[ -z $is_new ]] && ! can_follow "$tree"; then
    git clean -qdxff
    rm -f .git/configured
    is_new=yes
  fi
  git update-index -q --refresh || true
  git read-tree -u --reset "$tree"
  git update-ref --no-deref HEAD "$2"
  [[ -n $is_new ]] || return 0
  # Generated files, such as configure, must look older only than the sources that were patched.
  git ls-files -z | xargs -0r touch -h -r .git/index -d '-2 seconds' --
  git diff-tree -r -z --name-only "$2" "$tree" | xargs -0r touch -ch -r .git/index --
}

usual_build() {
  if [[ ! -e configure && -e autogen.sh ]]; then
    NOCONFIGURE=1 sh autogen.sh
  elif [[ ! -e configure && -e configure.ac ]]; then
    autoreconf -i
  fi
  if [[ -e configure && ! -e .git/configured ]]; then
    eval "./configure --prefix=/usr $1"
    touch .git/configured
  fi
  make
  make install
}

# build WORK_AREA COMMANDS CONFIGURE, in a shell of its own.
build() {
  cd "$1/source" || exit
  if [[ -n $2 ]]; then bash -ec "$2"; else usual_build "$3"; fi
}

# A build that ignores $DESTDIR must not install on this machine, even as root.
protect_host() {
  local dir cache
  cache=$(realpath "${LAYER%/*}")
  mount --bind "$cache" "$cache"
  for dir in /bin /boot /etc /lib /lib64 /opt /sbin /usr /var/lib; do
    [[ -d $dir && ! -L $dir ]] || continue
    mount --rbind "$dir" "$dir"
    findmnt -Rrn -o TARGET -M "$dir" | while read -r dir; do
      printf -v dir %b "$dir"
      # One that is hidden below another, or that root may not enter, cannot be written either.
      [[ $dir == "$cache" ]] || mount -o remount,bind,ro "$dir" 2>/dev/null || [[ ! -w $dir ]] || ! mountpoint -q "$dir"
    done
  done
}

# make_build WORK_AREA KERNEL_VERSION KERNEL_BUILD COMMANDS CONFIGURE GIT_DIR COMMIT PATCH...
make_build() {
  local status=0 script shell=(bash -ec)
  [[ $PWD != *[[:space:]\$\"\'\`\\\;\&\|\<\>\(\)*?#]* ]] ||
    fail "a Makefile would take ${PWD%/*} apart; use a cache without blanks or such signs in its path"
  MAKEFLAGS=-j$(nproc)
  export DESTDIR=$PWD/tree KERNEL_VERSION=$2 KERNEL_BUILD=$3 MAKEFLAGS
  script=$(declare -f build usual_build protect_host)
  if ((EUID == 0)) && unshare --mount true 2>/dev/null; then
    shell=(unshare --mount "${shell[@]}")
    script+=$'\nprotect_host'
  fi
  mkdir tree
  cd "$1" || exit
  exec 9>lock
  flock 9
  # A build that was killed may have left half a file with a new time.
  [[ ! -e unfinished ]] || rm -rf source
  [[ -d source ]] || mkdir -m 700 source
  cd source || exit
  check_out "${@:6}"
  "${shell[@]}" "$script"$'\nbuild "$@"' build "$1" "$4" "$5" 9>&- || status=$?
  rm ../unfinished
  ((status == 0)) || exit "$status"
  [[ -n $(ls -A "$DESTDIR") ]] || fail "the build put nothing in \$DESTDIR"
  cd "${DESTDIR%/*}" || exit
  disarm
}
