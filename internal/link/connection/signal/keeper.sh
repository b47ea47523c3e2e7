# Usage: sh -c SCRIPT sh JOURNAL COMMAND...
#
# Runs signal-cli as the only job of a new session, and lets it outlast a bridge that is killed.
#
# A message can be decrypted only once. If signal-cli is killed or its input ends before it has printed the message,
# that message is lost. So its input stays open after the bridge's end, which also cuts it off from Signal, until it has
# printed nothing for a second and has no new message in its cache. The bridge deletes the journal to skip that wait.
journal=$1
shift
trap '' PIPE
{
	PATH=/usr/bin:/bin:$PATH
	cat
	for _ in 1 2 3 4 5 6 7 8 9 10; do
		size=$(wc -c <"$journal") || break
		sleep 1
		if [ "$size" = "$(wc -c <"$journal")" ] && [ -z "$(find data -path '*/msg-cache/*' -type f -mmin -2)" ]; then
			break
		fi
	done
	exec >&-
	sleep 5
	kill -s KILL 0
} 2>/dev/null | {
	"$@"
	kill -s KILL 0
}
