package supervisor

import (
	"testing"

	"github.com/howdah-pg/howdah/test/support/sample"
)

func TestMessagesOfTheFirstProtocolOpen(t *testing.T) {
	sample.Whole(t, "request.json", sample.JSON[request])
	sample.Whole(t, "reply.json", sample.JSON[reply])
}
