package settings

import (
	"testing"

	"github.com/reprise-faas/reprise/recording/store"
)

func TestRecorderDeletesFromASharedStoreOnlyIfTold(t *testing.T) {
	t.Setenv("REPRISE_KEEP_FAILURES", "")
	t.Setenv("REPRISE_MAX_SIZE", "")
	for _, c := range []struct {
		location, maxAge string
		deletes          bool
	}{{"", "", true}, {"home/store", "", true}, {"shared", "", false}, {"s3://bucket", "", false}, {"s3://bucket", "2d", true}} {
		t.Setenv("REPRISE_MAX_AGE", c.maxAge)
		if got, err := RecorderRetention(store.Config{Home: "home", Location: c.location}); err != nil || (got != store.Retention{}) != c.deletes {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
}
