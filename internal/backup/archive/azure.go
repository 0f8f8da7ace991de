package archive

import (
	"context"
	"crypto/md5"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

type azureBucket struct{ client *container.Client }

func openAzure(a *desired.Azure) (azureBucket, error) {
	client, err := azureClient(a)
	return azureBucket{client}, err
}

func azureClient(a *desired.Azure) (*container.Client, error) {
	address := strings.TrimSuffix(a.Endpoint, "/") + "/" + a.Container
	options := &container.ClientOptions{}
	options.Retry.MaxRetries = -1
	switch {
	case a.Key != "":
		key, err := container.NewSharedKeyCredential(a.Account, a.Key)
		if err != nil {
			return nil, errors.New("the account's key is not in base64")
		}
		return container.NewClientWithSharedKeyCredential(address, key, options)
	case a.SASToken != "":
		token, err := url.ParseQuery(strings.TrimPrefix(a.SASToken, "?"))
		if err != nil {
			return nil, errors.New("the SAS token is not the query of a URL")
		}
		return container.NewClientWithNoCredential(address+"?"+token.Encode(), options)
	}
	identity, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return nil, err
	}
	return container.NewClient(address, identity, options)
}

// azureError gives one line, without the request's URL, which may hold a SAS token.
func azureError(err error) error {
	if response, answered := errors.AsType[*azcore.ResponseError](err); answered {
		switch bloberror.Code(response.ErrorCode) {
		case bloberror.BlobNotFound:
			return fs.ErrNotExist
		case bloberror.BlobAlreadyExists, bloberror.ConditionNotMet:
			return fs.ErrExist
		}
		return byStatus(response.StatusCode, errors.New(response.RawResponse.Status+" "+response.ErrorCode))
	}
	if request, failed := errors.AsType[*url.Error](err); failed {
		return request.Err
	}
	return err
}

func (b azureBucket) put(ctx context.Context, path string, body *upload) error {
	sum := md5.Sum(body.data)
	absent := &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}
	_, err := b.client.NewBlockBlobClient(path).Upload(ctx, body, &blockblob.UploadOptions{
		AccessConditions:        &blob.AccessConditions{ModifiedAccessConditions: absent},
		TransactionalValidation: blob.TransferValidationTypeMD5(sum[:]),
	})
	return azureError(err)
}

func (b azureBucket) get(ctx context.Context, path string, into io.Writer) error {
	response, err := b.client.NewBlobClient(path).DownloadStream(ctx, nil)
	if err != nil {
		return azureError(err)
	}
	return copyAndClose(into, response.Body)
}

func (b azureBucket) stat(ctx context.Context, path string) error {
	_, err := b.client.NewBlobClient(path).GetProperties(ctx, nil)
	return azureError(err)
}

func (b azureBucket) list(ctx context.Context, folder, cursor string, each func(entry) bool) error {
	options := &container.ListBlobsHierarchyOptions{Prefix: new(prefixOf(folder))}
	if cursor != "" {
		options.Marker = new(cursor)
	}
	for pages := b.client.NewListBlobsHierarchyPager("/", options); pages.More(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return azureError(err)
		}
		var paths []string
		for _, file := range page.Segment.BlobItems {
			paths = append(paths, *file.Name)
		}
		for _, inner := range page.Segment.BlobPrefixes {
			paths = append(paths, *inner.Name)
		}
		for _, path := range paths {
			if name := strings.TrimPrefix(path, prefixOf(folder)); name != "" && !each(entry{name, cursor}) {
				return nil
			}
		}
		if page.NextMarker != nil {
			cursor = *page.NextMarker
		}
	}
	return nil
}

func (b azureBucket) remove(ctx context.Context, path string) error {
	_, err := b.client.NewBlobClient(path).Delete(ctx, nil)
	return azureError(err)
}
