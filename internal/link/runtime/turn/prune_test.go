package turn

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
)

func TestSchedulesThatFireOnceAreBoundedTogether(t *testing.T) {
	var list []link.ChatInfo
	for i := range maxFirings + 2 {
		list = append(list, link.ChatInfo{ID: strconv.Itoa(i), On: link.OnSchedule, From: strconv.Itoa(i)}, link.ChatInfo{On: link.OnChat})
	}
	assert.Equal(t, fmt.Sprint(oldFirings(list)), "[500 501]")
}
