package objects

import "testing"

func TestOnlyS3ItselfIsTrustedUnderAmazonsDomain(t *testing.T) {
	for host, want := range map[string]bool{
		"s3.amazonaws.com": true, "b.s3.eu-west-1.amazonaws.com": true, "b.s3-us-west-2.amazonaws.com": true,
		"b.s3.dualstack.cn-north-1.amazonaws.com.cn": true,

		"s3-x-123.us-east-1.elb.amazonaws.com": false, "s3.execute-api.us-east-1.amazonaws.com": false,
		"s3.amazonaws.com.example": false,
	} {
		if got := (hosts{}).include(host); got != want {
			t.Errorf("%s: got %v", host, got)
		}
	}
}
