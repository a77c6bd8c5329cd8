package likeness

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/replay/internal/wire"
)

var (
	redisReads = strings.Fields(`GET MGET GETRANGE GETBIT STRLEN EXISTS TYPE TTL PTTL EXPIRETIME PEXPIRETIME KEYS SCAN RANDOMKEY DUMP DBSIZE TIME OBJECT
		MEMORY BITCOUNT BITPOS HGET HMGET HGETALL HKEYS HVALS HLEN HEXISTS HSTRLEN HSCAN HRANDFIELD LRANGE LLEN LINDEX LPOS SMEMBERS SISMEMBER
		SMISMEMBER SCARD SSCAN SRANDMEMBER SINTER SINTERCARD SUNION SDIFF ZRANGE ZREVRANGE ZRANGEBYSCORE ZREVRANGEBYSCORE ZRANGEBYLEX ZSCORE ZMSCORE
		ZRANK ZREVRANK ZCARD ZCOUNT ZLEXCOUNT ZSCAN ZRANDMEMBER PFCOUNT XRANGE XREVRANGE XLEN XREAD XINFO XPENDING GEOPOS GEODIST GEOHASH GEOSEARCH
		JSON.GET JSON.MGET FT.SEARCH EVAL_RO EVALSHA_RO FCALL_RO SORT_RO SUBSCRIBE PSUBSCRIBE UNSUBSCRIBE WATCH UNWATCH MULTI EXEC DISCARD SCRIPT
		CONFIG CLUSTER ROLE ECHO`)
	// RedisCourtesies are the commands with which a client opens, checks or closes its connection.
	RedisCourtesies = strings.Fields(`HELLO AUTH SELECT CLIENT PING INFO COMMAND QUIT READONLY RESET`)

	sqlComments = regexp.MustCompile(`(?s)'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/`)
	sqlWrites   = regexp.MustCompile(`(?is)(?:^|;)\s*(?:insert|update|delete|merge|truncate|create|alter|drop|grant|revoke|call|do|notify|refresh|` +
		`execute|copy\s[^;]*\sfrom\s+stdin|with\s[^;]*\b(?:insert\s+into|update\s[^;]*\sset|delete\s+from))\b`)
	sqlCommits = regexp.MustCompile(`(?i)^\s*(?:commit|end)\b`)
)

// IsWrite reports whether an exchange may change something at its server.
func IsWrite(x *wire.Exchange) bool {
	switch x.Protocol {
	case wire.HTTP:
		return !slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodConnect, wire.Unknown}, x.Request.Method)
	case wire.Redis:
		return !slices.Contains(redisReads, x.Statement) && !slices.Contains(RedisCourtesies, x.Statement)
	case wire.Postgres:
		return sqlWrites.MatchString(sqlComments.ReplaceAllString(x.Statement, " "))
	}
	return false
}

// IsCommit reports whether an exchange makes earlier writes last.
func IsCommit(x *wire.Exchange) bool {
	return x.Protocol == wire.Postgres && x.Step != wire.Prepare && sqlCommits.MatchString(x.Statement)
}
