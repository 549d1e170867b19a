/* tls_cipher.c: has libsodium do the ChaCha20-Poly1305 of the agent's TLS records, where the build has it.
 *
 * On x86-64 that is about four times as fast as mbedTLS's own module, which the linker leaves out because its
 * functions are defined here. For the sender's thread. */
#ifdef HEAPWIRE_HAS_SODIUM

#include <mbedtls/chachapoly.h>
#include <mbedtls/platform_util.h>
#include <sodium/crypto_aead_chacha20poly1305.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* A context holds only the key, at its start. */
enum { KEY_BYTES = crypto_aead_chacha20poly1305_ietf_KEYBYTES };
_Static_assert(sizeof(mbedtls_chachapoly_context) >= KEY_BYTES, "the key must fit");

/* The steps of sodium_init() that the cipher needs. The others take a lock and open a file. */
// NOLINTBEGIN(bugprone-reserved-identifier)
int _sodium_runtime_get_cpu_features(void);
int _crypto_stream_chacha20_pick_best_implementation(void);
int _crypto_onetimeauth_poly1305_pick_best_implementation(void);
// NOLINTEND(bugprone-reserved-identifier)

void mbedtls_chachapoly_init(mbedtls_chachapoly_context *context)
{
    static bool knows_processor;
    if (!knows_processor) {
        _sodium_runtime_get_cpu_features();
        _crypto_stream_chacha20_pick_best_implementation();
        _crypto_onetimeauth_poly1305_pick_best_implementation();
    }
    knows_processor = true;
    memset(context, 0, KEY_BYTES);
}

void mbedtls_chachapoly_free(mbedtls_chachapoly_context *context)
{
    if (context) mbedtls_platform_zeroize(context, KEY_BYTES);
}

int mbedtls_chachapoly_setkey(mbedtls_chachapoly_context *context, const unsigned char key[32])
{
    memcpy(context, key, KEY_BYTES);
    return 0;
}

int mbedtls_chachapoly_encrypt_and_tag(mbedtls_chachapoly_context *context, size_t size_bytes,
                                       const unsigned char nonce[12], const unsigned char *header, size_t header_bytes,
                                       const unsigned char *input, unsigned char *output, unsigned char tag[16])
{
    return crypto_aead_chacha20poly1305_ietf_encrypt_detached(output, tag, NULL, input, size_bytes, header,
                                                              header_bytes, NULL, nonce, (unsigned char *)context);
}

int mbedtls_chachapoly_auth_decrypt(mbedtls_chachapoly_context *context, size_t size_bytes,
                                    const unsigned char nonce[12], const unsigned char *header, size_t header_bytes,
                                    const unsigned char tag[16], const unsigned char *input, unsigned char *output)
{
    int rc = crypto_aead_chacha20poly1305_ietf_decrypt_detached(output, NULL, input, size_bytes, tag, header,
                                                                header_bytes, nonce, (unsigned char *)context);
    return rc == 0 ? 0 : MBEDTLS_ERR_CHACHAPOLY_AUTH_FAILED;
}

/* TLS takes a record whole, and never calls these four, which work in pieces. */

int mbedtls_chachapoly_starts(mbedtls_chachapoly_context *context, const unsigned char nonce[12],
                              mbedtls_chachapoly_mode_t mode)
{
    (void)context, (void)nonce, (void)mode;
    return MBEDTLS_ERR_CHACHAPOLY_BAD_STATE;
}

int mbedtls_chachapoly_update_aad(mbedtls_chachapoly_context *context, const unsigned char *header, size_t size_bytes)
{
    (void)context, (void)header, (void)size_bytes;
    return MBEDTLS_ERR_CHACHAPOLY_BAD_STATE;
}

int mbedtls_chachapoly_update(mbedtls_chachapoly_context *context, size_t size_bytes, const unsigned char *input,
                              unsigned char *output)
{
    (void)context, (void)size_bytes, (void)input, (void)output;
    return MBEDTLS_ERR_CHACHAPOLY_BAD_STATE;
}

int mbedtls_chachapoly_finish(mbedtls_chachapoly_context *context, unsigned char tag[16])
{
    (void)context, (void)tag;
    return MBEDTLS_ERR_CHACHAPOLY_BAD_STATE;
}

/* All that the cipher refers to in the rest of libsodium, which would bring in files, locks and malloc(). The second is
 * for a message of over 256 GiB, and the third for making up a key. */

void sodium_memzero(void *bytes, size_t size_bytes)
{
    mbedtls_platform_zeroize(bytes, size_bytes);
}

void sodium_misuse(void)
{
    abort();
}

void randombytes_buf(void *bytes, size_t size_bytes)
{
    (void)bytes, (void)size_bytes;
    abort();
}

#endif
