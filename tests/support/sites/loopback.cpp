// Preloaded into Grid Engine's daemons, which have no setting for the address they listen on.
#include <dlfcn.h>
#include <netinet/in.h>

extern "C" int bind(int socket, const sockaddr *address, socklen_t size) noexcept {
  auto next = reinterpret_cast<int (*)(int, const sockaddr *, socklen_t)>(dlsym(RTLD_NEXT, "bind"));
  if (address->sa_family != AF_INET) return next(socket, address, size);
  sockaddr_in narrowed = *reinterpret_cast<const sockaddr_in *>(address);
  narrowed.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return next(socket, reinterpret_cast<const sockaddr *>(&narrowed), sizeof narrowed);
}
