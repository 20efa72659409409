// Times commands of OpenGL, in a context that needs no display.
#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/gl.h>
#include <GL/glext.h>
#include <unistd.h>

#include <tracy/TracyOpenGL.hpp>

int main() {
  const EGLDisplay display = eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, nullptr, nullptr);
  if (!eglInitialize(display, nullptr, nullptr) || !eglBindAPI(EGL_OPENGL_API)) return 1;
  const EGLContext context = eglCreateContext(display, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, nullptr);
  if (!eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context)) return 2;
  GLuint frame, pixels;
  glGenFramebuffers(1, &frame);
  glGenRenderbuffers(1, &pixels);
  glBindRenderbuffer(GL_RENDERBUFFER, pixels);
  glRenderbufferStorage(GL_RENDERBUFFER, GL_RGBA8, 2048, 2048);
  glBindFramebuffer(GL_FRAMEBUFFER, frame);
  glFramebufferRenderbuffer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_RENDERBUFFER, pixels);

  TracyGpuContext;
  TracyGpuContextName("queue 0", 7);
  for (int round = 0; round < 5; round++) {
    ZoneScopedN("round");
    usleep(2000);
    TracyMessageL("submitted");
    {
      TracyGpuZone("frame");
      glFinish();
      {
        TracyGpuNamedZoneC(inner, "fill", 0xff0000, true);
        // llvmpipe stamps a query when it has drawn all that was queued with it.
        glFinish();
        glClear(GL_COLOR_BUFFER_BIT);
        glFinish();
      }
      // A zone that is still open is left for later.
      TracyGpuCollect;
      glFinish();
    }
    glFinish();
    TracyGpuCollect;
  }
  return static_cast<int>(glGetError());
}
